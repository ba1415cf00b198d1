"""Turns one run's logs into the curves and totals that the dashboard shows."""

import time
from collections import defaultdict, deque
from pathlib import Path

import numpy as np

from paceline.web.bottleneck import diagnose
from paceline.web.curves import Curve
from paceline.web.log_reader import LogReader, measure_keys, parse_object, read_columns, steps_or_updates
from paceline.web.run_settings import Criterion

RATE = "actors/steps_per_second"
CHARTED = ("eval/return", "replay/fill")
WAITS = ("actors/wait_share", "learner/wait_share")
UPDATE_RATE = "learner/updates_per_second"
READ_SECONDS = 1.0
RATE_SECONDS = 2.0
LINES_SEARCHED_FOR_LOSSES = 20
MAX_MEASURES = 24


class RunHistory:
    """Follows the logs of one run, and keeps a summary of bounded size."""

    def __init__(self, folder: Path, criterion: Criterion) -> None:
        """The criterion's numbers are charted however many other measures there are."""
        self.criterion, self._chosen = criterion, [criterion.measure, *criterion.limited]
        self._readers = {
            name: LogReader(folder / f"{name}.jsonl") for name in ("episodes", "metrics", "events")
        }
        self._rewards = Curve()
        self._curves: dict[str, Curve] = defaultdict(Curve)
        self._losses: set[str] = set()
        self._measures: dict[str, None] = {}
        """The names of the environment's own numbers, in the order in which they appeared."""
        self._events: deque[bytes] = deque(maxlen=100)
        self._waits: deque[tuple[float, float]] = deque(maxlen=10)
        self._rate_mark: tuple[float, float] | None = None
        """The seconds and steps at which the last rate was taken."""
        self._seconds = 0.0

    @property
    def outdated(self) -> bool:
        """Whether a resume has rewritten a log, so that the history must be read afresh."""
        return any(reader.was_rewritten() for reader in self._readers.values())

    def catch_up(self, setup: str | None) -> dict[str, object]:
        """Reads new lines for about `READ_SECONDS` at most, and returns the curves and totals so far."""
        deadline, loading = time.monotonic() + READ_SECONDS, True
        while loading and time.monotonic() < deadline:
            returns = read_columns(self._readers["episodes"].read(), ["return"])["return"]
            self._rewards.extend(self._rewards.count + np.isfinite(returns).cumsum(), returns)
            self._add_metrics(self._readers["metrics"].read())
            self._events.extend(self._readers["events"].read())
            loading = any(reader.behind for reader in self._readers.values())
        rewards, waits = self._rewards.as_json(), np.mean(self._waits, 0).tolist() if self._waits else None
        return {
            "episodes": self._rewards.count,
            "best_reward": max(rewards["high"], default=None),
            "rewards": rewards,
            "curves": {name: curve.as_json() for name, curve in self._curves.items() if curve.count},
            "uncharted": [name for name in list(self._measures)[MAX_MEASURES:] if name not in self._chosen],
            "waiting": diagnose(waits[0], waits[1], setup) if waits else None,
            "events": [event for event in map(parse_object, self._events) if event],
            "loading": loading,
        } | ({"uptime": self._seconds} if self._seconds else {})

    def _add_metrics(self, lines: list[bytes]) -> None:
        for line in lines[:: -1 - len(lines) // LINES_SEARCHED_FOR_LOSSES]:
            learned = (name for name in parse_object(line) if name.startswith("learner/"))
            self._losses.update(name for name in learned if "loss" in name.lower())
        self._measures |= dict.fromkeys(sorted({key.partition("/")[2] for key in measure_keys(lines)}))
        first = list(self._measures)[:MAX_MEASURES]
        measures = [f"{phase}/{name}" for name in first for phase in ("episode", "eval")]
        chosen = [*(f"eval/{name}" for name in self._chosen), *self.criterion.multipliers]
        charted = list(dict.fromkeys([*CHARTED, *chosen, *sorted(self._losses), *measures]))
        columns = read_columns(lines, ["env_steps", "updates", "seconds", UPDATE_RATE, *WAITS, *charted])
        steps = steps_or_updates(np.nan_to_num(columns["env_steps"]), columns["updates"])
        for name in charted:
            self._curves[name].extend(steps, columns[name])
        learning = columns[UPDATE_RATE] > 0  # This leaves out the warm-up and the idle end.
        self._waits.extend(
            zip(*(np.nan_to_num(columns[name][learning][-10:]) for name in WAITS), strict=True)
        )
        self._seconds = float(np.nanmax(columns["seconds"], initial=self._seconds))
        self._add_rates(columns["seconds"].tolist(), steps.tolist())

    def _add_rates(self, seconds: list[float], steps: list[float]) -> None:
        """Steps arrive a chunk at a time, so a rate is taken from one arrival to a later one."""
        points, mark = [], self._rate_mark
        for now, count in zip(seconds, steps, strict=True):
            if mark is None:
                mark = (now, count) if count and now >= 0 else None
            elif count > mark[1] and now - mark[0] >= RATE_SECONDS:
                points.append((count, (count - mark[1]) / (now - mark[0])))
                mark = now, count
        self._rate_mark = mark
        self._curves[RATE].extend(*np.reshape(points, (-1, 2)).T)
