"""Checks environments' steps for NaNs, and for values outside their bounds."""

import numpy as np

from paceline.core.data import Observations
from paceline.envs.spaces import Bounds

BOUNDS_TOLERANCE = 0.01  # This is a share of the declared range, which simulators often exceed a little.


def zero_unusable(observations: Observations, saturating: Bounds | None) -> np.ndarray:
    """Zeroes the rows that hold a NaN or an infinity, so that no network sees one, and returns their mask.

    An infinity that the bounds in `saturating` allow is kept, as a sensor at the end of its range.
    """
    bad = np.zeros(len(next(iter(observations.values()))), bool)
    for name, array in observations.items():
        if array.dtype.kind == "f" and np.count_nonzero(usable := np.isfinite(array)) < array.size:
            if saturating:
                usable |= (array == saturating.low[name]) | (array == saturating.high[name])
            bad |= ~usable.reshape(len(array), -1).all(axis=1)
            array[bad] = 0
        elif array.dtype.kind == "O" and None in array:  # The codec leaves this in place of such a set.
            bad |= (lost := np.array([block is None for block in array[:, 0]]))
            array[lost] = b""
    return bad


def beyond_bounds(observations: Observations, bounds: Bounds) -> str | None:
    """Describes a value of these stacks [N, ...] that is clearly outside its declared range, if any."""
    for name, stacks in observations.items():
        low, high = bounds.low[name], bounds.high[name]
        newest = stacks[:, -len(low) :]
        margin = BOUNDS_TOLERANCE * np.nan_to_num(high - low, posinf=0)
        lowest, highest = newest.min(axis=0), newest.max(axis=0)
        for extreme, wrong in ((lowest, lowest < low - margin), (highest, highest > high + margin)):
            if wrong.any():
                return f"{extreme[wrong][0]:g} where its space allows {low[wrong][0]:g} to {high[wrong][0]:g}"
    return None
