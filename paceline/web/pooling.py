"""Pools seeds as Agarwal et al. 2021 advise: by the interquartile mean, with a bootstrap interval."""

from collections.abc import Sequence

import numpy as np

RESAMPLES = 2000
POINTS = 100


def interquartile_mean(scores: np.ndarray) -> np.ndarray:
    """Returns the mean over the first axis, without the lowest and highest quarter (rounded down)."""
    cut = len(scores) // 4
    return np.sort(scores, axis=0)[cut : len(scores) - cut].mean(0)


def pool(scores: np.ndarray) -> np.ndarray:
    """Pools scores [seeds, ...] into [3, ...]: the estimate and the ends of its 95% percentile interval."""
    draws = np.random.default_rng(0).integers(len(scores), size=(len(scores), RESAMPLES))
    low, high = np.percentile(interquartile_mean(scores[draws]), [2.5, 97.5], axis=0)
    return np.stack([interquartile_mean(scores), low, high])


def pool_curves(curves: Sequence[tuple[np.ndarray, np.ndarray]]) -> dict[str, list[float]]:
    """Pools curves from the first x that all have reached. A curve that ends early keeps its last value."""
    first, last = max(x[0] for x, _ in curves), max(x[-1] for x, _ in curves)
    extremes = [x[pick(y)] for x, y in curves for pick in (np.argmin, np.argmax)]
    grid = np.unique(np.append(np.linspace(first, last, POINTS), extremes).clip(first))
    mean, low, high = pool(np.array([np.interp(grid, x, y) for x, y in curves])).tolist()
    return {"x": grid.tolist(), "mean": mean, "low": low, "high": high}
