"""Ranks and scores evaluations by `algo.limits`, and then by `eval.best_by`."""

import math
from collections.abc import Mapping
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from paceline.core.intervals import mean_interval
from paceline.core.limits import excess, overrun
from paceline.core.reports import TOTAL_PREFIX, Episode, mean_stats, parse_best_by, values_of

TIE = 1e-7  # Sums of float32 rewards that are equal in principle differ by about this share.
DOUBT = 1.645  # A true mean lies more than this many standard errors above a measured one in 5% of cases.


class Standing(NamedTuple):
    """What ranks a candidate: a low excess, then its measure, and then its return. No measure is worst."""

    measure: float | None
    """The mean of `eval.best_by`, with the sign that makes higher better."""
    eval_return: float
    excess: float = 0.0
    """How far the candidate may be from keeping its limits, which is 0 if it has kept them."""

    @classmethod
    def of(cls, manifest: Mapping[str, Any]) -> "Standing":
        return cls(manifest["measure"], manifest["eval_return"], manifest.get("excess", 0.0))

    def matches(self, other: "Standing") -> bool:
        """Returns whether this stands at least as high as the other."""
        for pair in zip((-self.excess, *self[:2]), (-other.excess, *other[:2]), strict=True):
            ours, theirs = (-math.inf if value is None else value for value in pair)
            if not math.isclose(ours, theirs, rel_tol=TIE):
                return ours > theirs
        return True


class Criterion(NamedTuple):
    """The limits and the measure that choose a run's policy."""

    best_by: str
    budgets: Mapping[str, float] = {}

    @property
    def name(self) -> str:
        return parse_best_by(self.best_by)[0]

    @property
    def is_return(self) -> bool:
        return parse_best_by(self.best_by) == ("return", 1)

    def standing(self, episodes: list[Episode]) -> Standing:
        columns, (name, sign) = _columns(episodes), parse_best_by(self.best_by)
        measure = sign * fmean(columns.get(name, [math.nan]))
        doubted = self.excess(episodes, DOUBT)
        return Standing(None if math.isnan(measure) else measure, fmean(columns["return"]), doubted)

    def excess(self, episodes: list[Episode], errors: float = 0.0) -> float:
        """Returns the excess of the episodes' mean totals, once so many standard errors are added to them."""
        totals = {name: values_of(TOTAL_PREFIX + name, episodes) for name in self.budgets}
        return excess({name: _bound(values, errors) for name, values in totals.items()}, self.budgets)

    def describe_overruns(self, stats: Mapping[str, float]) -> str:
        """Names each mean total in a score's `stats` that passes its budget. It is empty if none does."""
        means = {name: stats.get(TOTAL_PREFIX + name, 0.0) for name in self.budgets}
        return " and ".join(
            f"a mean {TOTAL_PREFIX}{name} of {means[name]:.6g} against a budget of {budget:g}"
            for name, budget in self.budgets.items()
            if overrun(means[name], budget) > 0
        )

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


def _bound(values: list[float], errors: float) -> float:
    error = float(np.std(values, ddof=1)) / math.sqrt(len(values)) if len(values) > 1 else 0.0
    return fmean(values) + errors * error


def _columns(episodes: list[Episode]) -> dict[str, list[float]]:
    stats = {name: values_of(name, episodes) for name in mean_stats(episodes)}
    return stats | {"return": [e.score for e in episodes], "length": [e.length for e in episodes]}
