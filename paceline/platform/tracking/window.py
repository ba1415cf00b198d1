"""Turns the workers' reports from a period of time into one row of metrics."""

import time
from collections import Counter, defaultdict
from statistics import fmean

from paceline.core.reports import Collected, Episode, Served, Trained, mean_stats

SHORTEST_SECONDS = 1.0


def episode_means(episodes: list[Episode], prefix: str) -> dict[str, float]:
    """Returns the episodes' mean return, length and statistics, each as `<prefix>/<name>`."""
    if not episodes:
        return {}
    means = {"return": fmean(e.score for e in episodes), "length": fmean(e.length for e in episodes)}
    return {f"{prefix}/{name}": value for name, value in (mean_stats(episodes) | means).items()}


class MetricsWindow:
    """Accumulates the workers' reports since the last row of metrics."""

    def __init__(self, previous: "MetricsWindow | None" = None) -> None:
        self.started = time.monotonic()
        self._earlier = previous._rate_basis() if previous else (0.0, defaultdict[str, float](float))
        self._episodes: list[Episode] = []
        self._totals: dict[str, float] = defaultdict(float)
        self._weighted: dict[str, float] = defaultdict(float)
        self._weights: Counter[str] = Counter()

    def collected(self, report: Collected, lag: int) -> None:
        self._episodes += report.episodes
        self._totals["steps"] += report.steps
        self._totals["actor_seconds"] += report.busy_seconds
        self._totals["faults"] += len(report.faults)
        self._average("actors/policy_lag", lag, report.steps)

    def trained(self, report: Trained) -> None:
        self._totals["updates"] += report.updates
        self._totals["learner_seconds"] += report.busy_seconds
        self._totals["skipped"] += report.skipped
        self._totals["dropped"] += report.dropped
        for name, value in report.metrics.items():
            self._average(f"learner/{name}", value, report.updates)

    def served(self, report: Served) -> None:
        self._average("servers/batch_size", report.actions / max(1, report.batches), report.batches)
        self._average("servers/wait_share", max(0.0, 1 - report.busy_seconds / report.seconds), 1)

    def row(self, actors: int, batch_size: int) -> dict[str, float]:
        seconds, totals = self._rate_basis()
        return {
            **episode_means(self._episodes, "episode"),
            **{name: self._weighted[name] / weight for name, weight in self._weights.items() if weight},
            "actors/running": actors,
            "actors/steps_per_second": totals["steps"] / seconds,
            "actors/wait_share": max(0.0, 1 - totals["actor_seconds"] / (seconds * max(1, actors))),
            "actors/nan_steps": float(self._totals["faults"]),
            "learner/updates_per_second": totals["updates"] / seconds,
            "learner/samples_per_second": totals["updates"] * batch_size / seconds,
            "learner/wait_share": max(0.0, 1 - totals["learner_seconds"] / seconds),
            "learner/skipped_updates": float(self._totals["skipped"]),
            "learner/stale_steps": float(self._totals["dropped"]),
        }

    def _rate_basis(self) -> tuple[float, dict[str, float]]:
        """Returns the seconds and the totals from which rates are computed.

        A checkpoint writes an extra row, whose window may be too short for a rate. The previous window is
        then included.
        """
        seconds, (earlier_seconds, earlier) = max(1e-9, time.monotonic() - self.started), self._earlier
        if seconds >= SHORTEST_SECONDS:
            return seconds, self._totals
        names = earlier.keys() | self._totals.keys()
        return seconds + earlier_seconds, defaultdict(float, {n: earlier[n] + self._totals[n] for n in names})

    def _average(self, name: str, value: float, weight: int) -> None:
        self._weighted[name] += value * weight
        self._weights[name] += weight
