"""Gathers what the dashboard shows of a folder of runs."""

import threading
import time
from pathlib import Path

from paceline.web.comparison import Comparison
from paceline.web.evaluations import EvaluationLog
from paceline.web.folders import LIVE, find_runs, modified, read_text
from paceline.web.history import READ_SECONDS, RunHistory
from paceline.web.results import RunResult

MAX_OPEN_RUNS = 64
MAX_COMPARED_CURVES = 24


class DashboardState:
    """Answers the dashboard's polls about the runs in one folder, which need not exist yet."""

    def __init__(self, root: Path) -> None:
        self._root = root.resolve()
        self._histories: dict[Path, RunHistory] = {}
        self._evaluations: dict[Path, EvaluationLog] = {}
        self._lock = threading.Lock()

    def state(self, chosen: str | None) -> dict[str, object]:
        """Returns the list of runs, their comparison, and the details of one run.

        `chosen` only picks that run among those found, and is never used as a path.
        """
        with self._lock:
            runs, loading = self._read_runs()

            def liveness_and_start(name: str) -> tuple[bool, float]:
                folder = runs[name].folder
                began = modified(folder / "config.yaml") or modified(folder / "summary.json")
                return runs[name].status in LIVE, began

            shown = chosen if chosen in runs else max(runs, key=liveness_and_start, default=None)
            return {
                "title": self._root.name,
                "now": time.time(),
                "loading": loading,
                "runs": [_listed(run) for run in runs.values()],
                "sweep": _compare(list(runs.values())) if len(runs) > 1 and not loading else None,
                "missing": None if chosen in runs else chosen,
                "run": None if shown is None else self._describe(runs[shown]),
            }

    def _read_runs(self) -> tuple[dict[str, RunResult], bool]:
        """Returns the runs by name, and whether some have evaluations that there was no time to read."""
        runs = {
            name: RunResult.read(name, folder, self._evaluations.get(folder))
            for name, folder in find_runs(self._root).items()
        }
        self._evaluations = {run.folder: run.evaluations for run in runs.values()}
        needed = [run.evaluations for run in runs.values() if len(runs) > 1 or not run.held_out]
        deadline = time.monotonic() + READ_SECONDS
        for log in needed:
            log.catch_up(deadline)
        return runs, not all(log.complete for log in needed)

    def _describe(self, run: RunResult) -> dict[str, object]:
        history, criterion = self._histories.get(run.folder), run.evaluations.criterion
        if history is None or history.criterion != criterion or history.outdated:
            history = self._histories[run.folder] = RunHistory(run.folder, criterion)
        if len(self._histories) > MAX_OPEN_RUNS:
            del self._histories[next(iter(self._histories))]
        config = read_text(run.folder / "config.yaml")
        return run.report | _listed(run) | history.catch_up(run.report.get("setup")) | {"config": config}


def _listed(run: RunResult) -> dict[str, object]:
    score, criterion = run.score, run.evaluations.criterion
    quoted = [
        name for name in dict.fromkeys((criterion.measure, "return", *criterion.limited)) if name in score
    ]
    return {
        "name": run.name,
        "status": run.status,
        "steps": run.steps,
        "held_out": run.held_out,
        "score": [{"name": name, **score[name]._asdict()} for name in quoted],
        "budgets": criterion.limited,
        "over_budget": bool(score and run.excess),
        "reason": run.reason,
        "warnings": run.warnings,
    }


def _compare(runs: list[RunResult]) -> dict[str, object] | None:
    comparison = Comparison(runs)
    if not comparison.groups:
        return None
    columns, others = comparison.setting_columns()
    charts = comparison.charts(("steps",), MAX_COMPARED_CURVES)
    return {
        "verdicts": comparison.verdicts(),
        "rows": comparison.rows(columns),
        "charts": [chart for chart in charts if len(chart["curves"]) > 1],  # A run shows its own curve.
        "notes": comparison.notes + ([f"These settings differ too: {', '.join(others)}."] if others else []),
    }
