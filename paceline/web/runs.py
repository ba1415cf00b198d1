"""Gathers what the dashboard shows of a folder of runs."""

import threading
import time
from pathlib import Path
from typing import Any

from paceline.web.folders import LIVE, find_runs, modified, read_status, read_text
from paceline.web.groups import EvaluatedRun
from paceline.web.history import RunHistory
from paceline.web.sweep import describe_sweep

MAX_OPEN_RUNS = 64
LISTED = ("status", "env_steps", "eval_return")


class DashboardState:
    """Answers the dashboard's polls about the runs in one folder, which need not exist yet."""

    def __init__(self, root: Path) -> None:
        self._root = root.resolve()
        self._histories: dict[Path, RunHistory] = {}
        self._lock = threading.Lock()

    def state(self, chosen: str | None) -> dict[str, object]:
        """Returns the list of runs, their comparison, and the details of one run.

        `chosen` only picks that run among those found, and is never used as a path.
        """
        folders = find_runs(self._root)
        statuses = {name: read_status(folder) for name, folder in folders.items()}

        def liveness_and_start(name: str) -> tuple[bool, float]:
            return statuses[name]["status"] in LIVE, modified(folders[name] / "config.yaml")

        shown = chosen if chosen in folders else max(folders, key=liveness_and_start, default=None)
        evaluated = [
            EvaluatedRun(
                name, folders[name], status["status"], status.get("env_steps", 0), status["eval_return"]
            )
            for name, status in statuses.items()
            if status.get("eval_return") is not None
        ]
        return {
            "title": self._root.name,
            "now": time.time(),
            "runs": [
                {"name": n} | {k: status[k] for k in LISTED if k in status} for n, status in statuses.items()
            ],
            "sweep": describe_sweep(evaluated) if len(evaluated) > 1 else None,
            "missing": None if chosen in folders else chosen,
            "run": None
            if shown is None
            else {"name": shown} | self._describe(folders[shown], statuses[shown]),
        }

    def _describe(self, folder: Path, status: dict[str, Any]) -> dict[str, object]:
        with self._lock:
            history = self._histories.get(folder)
            if history is None or history.outdated:
                history = self._histories[folder] = RunHistory(folder)
            if len(self._histories) > MAX_OPEN_RUNS:
                del self._histories[next(iter(self._histories))]
            return (
                status | history.catch_up(status.get("setup")) | {"config": read_text(folder / "config.yaml")}
            )
