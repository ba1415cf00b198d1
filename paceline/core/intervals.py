"""Says how far a mean can be trusted."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

CONFIDENCE = 0.95


@cache
def student_quantile(freedom: int) -> float:
    """Returns the t that Student's distribution stays within, on both sides, with `CONFIDENCE`."""
    # With t = √ν tan θ, the density of θ is proportional to cos^(ν - 1) θ.
    edges = np.linspace(0, np.pi / 2, 100_001)
    mass = np.append(0, np.cos((edges[:-1] + edges[1:]) / 2) ** (freedom - 1)).cumsum()
    return math.sqrt(freedom) * math.tan(np.interp(CONFIDENCE * mass[-1], mass, edges))


def mean_interval(values: Sequence[float] | np.ndarray) -> list[float] | None:
    """Returns Student's interval for the mean, or None if there are fewer than two values."""
    if len(values) < 2:
        return None
    margin = student_quantile(len(values) - 1) * np.std(values, ddof=1) / math.sqrt(len(values))
    return [float(np.mean(values) - margin), float(np.mean(values) + margin)]
