"""Ranks and scores evaluations by `eval.best_by`."""

import math
from collections.abc import Mapping
from statistics import fmean
from typing import Any, NamedTuple

from paceline.core.intervals import mean_interval
from paceline.core.reports import Episode, mean_stats, parse_best_by, values_of

TIE = 1e-7  # Sums of float32 rewards that are equal in principle differ by about this share.


class Standing(NamedTuple):
    """What ranks a candidate: its measure, and then its return. One without a measure ranks below all."""

    measure: float | None
    """The mean of `eval.best_by`, with the sign that makes higher better."""
    eval_return: float

    @classmethod
    def of(cls, manifest: Mapping[str, Any]) -> "Standing":
        return cls(manifest["measure"], manifest["eval_return"])

    def matches(self, other: "Standing") -> bool:
        """Returns whether this stands at least as high as the other."""
        for pair in zip(self, other, strict=True):
            ours, theirs = (-math.inf if value is None else value for value in pair)
            if not math.isclose(ours, theirs, rel_tol=TIE):
                return ours > theirs
        return True


class Criterion(NamedTuple):
    """The measure that chooses a run's policy."""

    best_by: str

    @property
    def name(self) -> str:
        return parse_best_by(self.best_by)[0]

    @property
    def is_return(self) -> bool:
        return parse_best_by(self.best_by) == ("return", 1)

    def standing(self, episodes: list[Episode]) -> Standing:
        columns, (name, sign) = _columns(episodes), parse_best_by(self.best_by)
        measure = sign * fmean(columns.get(name, [math.nan]))
        return Standing(None if math.isnan(measure) else measure, fmean(columns["return"]))

    def score(self, episodes: list[Episode]) -> dict[str, Any]:
        """Returns what a run reports of its chosen policy, from episodes that did not choose it."""
        columns = {name: values for name, values in _columns(episodes).items() if math.isfinite(sum(values))}
        stats = {name: fmean(values) for name, values in columns.items()}
        return {
            "return": stats["return"],
            "interval": mean_interval(columns["return"]),
            "measure": stats.get(self.name),
            "measure_interval": mean_interval(columns.get(self.name, [])),
            "stats": stats,
        }

    def describe_absence(self, episodes: list[Episode]) -> str:
        return (
            f"an evaluation gave no number for eval.best_by={self.best_by}, so it is ranked by its return, "
            f"below any that has one. Its numbers are {', '.join(_columns(episodes))}"
        )


def _columns(episodes: list[Episode]) -> dict[str, list[float]]:
    stats = {name: values_of(name, episodes) for name in mean_stats(episodes)}
    return stats | {"return": [e.score for e in episodes], "length": [e.length for e in episodes]}
