"""What the page shows, read from runs' folders."""

import math
import threading
import time
from collections import defaultdict, deque
from pathlib import Path
from typing import Any, TypeGuard

from paceline.web.curves import Curve
from paceline.web.tail import Tail, parse_object

SILENT_SECONDS = 120  # a live run rewrites status.json at least every 30 s
CHARTED = ("eval/return", "replay/fill", "actors/steps_per_second")
MAX_OPEN_RUNS = 64


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _is_number(value: Any) -> TypeGuard[float]:
    return type(value) in (int, float) and math.isfinite(value)


def headline(folder: Path) -> dict[str, Any]:
    status, summary = (parse_object(_text(folder / name)) for name in ("status.json", "summary.json"))
    silent = time.time() - status.get("time", math.inf) > SILENT_SECONDS
    state = summary.get("status") or ("silent" if silent else "running" if status else "starting")
    return {**status, **summary, "status": state}


class History:
    """What a run's logs have said so far."""

    def __init__(self, folder: Path) -> None:
        self._tails = {name: Tail(folder / f"{name}.jsonl") for name in ("episodes", "metrics", "events")}
        self._episodes = 0
        self._best = -math.inf
        self._rewards = Curve()
        self._curves: dict[str, Curve] = defaultdict(Curve)
        self._events: deque[dict[str, Any]] = deque(maxlen=100)
        self._waits: deque[tuple[float, float]] = deque(maxlen=10)

    @property
    def outdated(self) -> bool:
        return any(tail.was_rewritten() for tail in self._tails.values())

    def catch_up(self) -> dict[str, Any]:
        """Reads only what has been appended since the last call, and only so much of that."""
        for episode in self._tails["episodes"].read():
            if _is_number(score := episode.get("return")):
                self._episodes += 1
                self._best = max(self._best, score)
                self._rewards.add(self._episodes, score)
        for row in self._tails["metrics"].read():
            self._add_metrics(row)
        self._events.extend(self._tails["events"].read())
        return {
            "episodes": self._episodes,
            "best_reward": self._best if self._episodes else None,
            "rewards": self._rewards.as_json(),
            "curves": {name: curve.as_json() for name, curve in self._curves.items()},
            "waiting": self._waiting(),
            "events": list(self._events),
            "loading": any(tail.behind for tail in self._tails.values()),
        }

    def _add_metrics(self, row: dict[str, Any]) -> None:
        row = {name: value for name, value in row.items() if _is_number(value)}
        for name, value in row.items():
            if name in CHARTED or name.endswith("loss"):
                self._curves[name].add(row.get("env_steps", 0), value)
        if row.get("learner/updates_per_second"):  # not the warm-up, nor the idle end
            self._waits.append((row.get("actors/wait_share", 0), row.get("learner/wait_share", 0)))

    def _waiting(self) -> dict[str, Any] | None:
        if not self._waits:
            return None
        actors, learner = (sum(shares) / len(self._waits) for shares in zip(*self._waits, strict=True))
        bottleneck = "neither" if abs(actors - learner) < 0.1 else "learner" if actors > learner else "actors"
        return {"actors": actors, "learner": learner, "bottleneck": bottleneck}


class Runs:
    def __init__(self, root: Path) -> None:
        self._root = root.resolve()
        self._histories: dict[Path, History] = {}
        self._lock = threading.Lock()

    def state(self, chosen: str | None) -> dict[str, Any]:
        """`chosen` only picks among the runs found: it is never used as a path."""
        folders = find_runs(self._root)
        name = chosen if chosen in folders else next(iter(folders), None)
        run = None if name is None else {"name": name, **self._describe(folders[name])}
        listed = ("status", "env_steps", "eval_return")
        runs = [
            {"name": name, **{k: v for k, v in headline(path).items() if k in listed}}
            for name, path in folders.items()
        ]
        return {"title": self._root.name, "now": time.time(), "runs": runs, "run": run}

    def _describe(self, folder: Path) -> dict[str, Any]:
        with self._lock:
            history = self._histories.get(folder)
            if history is None or history.outdated:
                history = self._histories[folder] = History(folder)
            if len(self._histories) > MAX_OPEN_RUNS:
                del self._histories[next(iter(self._histories))]
            return {**headline(folder), **history.catch_up(), "config": _text(folder / "config.yaml")}


def find_runs(root: Path) -> dict[str, Path]:
    """By name: one run's folder, or the runs up to two levels below it."""
    if (root / "metrics.jsonl").exists():
        return {root.name: root}
    logs = sorted([*root.glob("*/metrics.jsonl"), *root.glob("*/*/metrics.jsonl")])
    return {str(log.parent.relative_to(root)): log.parent for log in logs}
