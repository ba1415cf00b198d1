"""Pools seeds by their interquartile mean, as Agarwal et al. 2021 advise."""

from collections.abc import Sequence

import numpy as np

from paceline.core.intervals import student_quantile

POINTS = 100


def interquartile_mean(scores: np.ndarray) -> np.ndarray:
    """Returns the mean over the first axis, without the lowest and highest quarter (rounded down)."""
    cut = len(scores) // 4
    return np.sort(scores, axis=0)[cut : len(scores) - cut].mean(0)


def interval_over_seeds(scores: np.ndarray) -> list[float]:
    """Returns the 95% interval of the interquartile mean of two or more scores.

    It is Student's interval with Yuen's standard error of a trimmed mean. A bootstrap would be far too narrow
    for the few seeds that most people run: with two, it holds the truth half of the time.
    """
    ordered, cut = np.sort(scores), len(scores) // 4
    kept = len(scores) - 2 * cut
    winsorized = ordered.clip(ordered[cut], ordered[-1 - cut])
    error = np.sqrt(len(scores) * winsorized.var() / (kept * (kept - 1)))
    centre, margin = float(interquartile_mean(scores)), student_quantile(kept - 1) * float(error)
    return [centre - margin, centre + margin]


def pool_curves(curves: Sequence[tuple[np.ndarray, np.ndarray]]) -> dict[str, list[float]]:
    """Returns the curves' interquartile mean and their range, from the first x that all have reached.

    A curve that ends early keeps its last value.
    """
    first, last = max(x[0] for x, _ in curves), max(x[-1] for x, _ in curves)
    if sum(len(x) for x, _ in curves) <= POINTS:
        grid = np.concatenate([x for x, _ in curves])
    else:
        extremes = [x[pick(y)] for x, y in curves for pick in (np.argmin, np.argmax)]
        grid = np.append(np.linspace(first, last, POINTS), extremes)
    grid = np.unique(grid.clip(first))
    values = np.array([np.interp(grid, x, y) for x, y in curves])
    pooled = {"x": grid, "mean": interquartile_mean(values), "low": values.min(0), "high": values.max(0)}
    return {name: points.tolist() for name, points in pooled.items()}
