"""The table of workers in status.json, which the dashboard shows."""

import time
from collections import Counter, deque
from collections.abc import Iterable

from paceline.core.reports import WorkerStatus

RATE_ROWS = 10


class WorkerTable:
    """Tracks each worker's steps per second and policy lag."""

    def __init__(self) -> None:
        self._steps: Counter[str] = Counter()
        self._lags: dict[str, int] = {}
        self._history: deque[tuple[float, Counter[str]]] = deque([(time.monotonic(), Counter())], RATE_ROWS)

    def delivered(self, name: str, steps: int, lag: int) -> None:
        self._steps[name] += steps
        self._lags[name] = lag

    def rows(self, workers: Iterable[WorkerStatus]) -> list[dict[str, object]]:
        """Returns a row for each of `workers`, and forgets all other workers."""
        known = {worker.name: worker for worker in workers}
        self._lags = {name: lag for name, lag in self._lags.items() if name in known}
        self._steps = Counter({name: self._steps[name] for name in self._lags})
        now, (then, before) = time.monotonic(), self._history[0]
        self._history.append((now, self._steps.copy()))
        rates = {name: max(0, steps - before[name]) / (now - then) for name, steps in self._steps.items()}
        return [
            {**w._asdict(), "rate": rates.get(name), "lag": self._lags.get(name)} for name, w in known.items()
        ]
