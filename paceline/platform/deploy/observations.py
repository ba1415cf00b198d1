"""Checks the observations that a user hands to an agent, and says by name what is wrong with them."""

from typing import Any

import numpy as np
from gymnasium import spaces

from paceline.core.data import Observations
from paceline.core.errors import UsageError
from paceline.envs.nested_spaces import pick
from paceline.envs.spaces import Codec, Leaf


def encode_checked(codec: Codec, observation: Any, saturating: bool) -> tuple[Observations, bool]:
    """Returns the observation as a batch, and whether it was a single one.

    A `saturating` policy can take an infinity, where the space allows one.
    """
    arrays = [_array_of(leaf, observation, codec) for leaf in codec.leaves]
    shapes, expected = [array.shape for array in arrays], [leaf.shape for leaf in codec.leaves]
    single = shapes == expected
    if not single and ([s[1:] for s in shapes] != expected or len({s[:1] for s in shapes} - {()}) != 1):
        raise UsageError(f"{_expectation(codec)} Its shapes are {shapes}.")
    for leaf, array in zip(codec.leaves, arrays, strict=True):
        _check_numbers(leaf, array, saturating)
    frame = codec.encode([array[np.newaxis] for array in arrays] if single else arrays)
    codec.check_masks(frame)
    return frame, single


def _expectation(codec: Codec) -> str:
    wanted = ", ".join(f"{leaf.name} {leaf.shape}" for leaf in codec.leaves)
    return f"The observation should hold {wanted}, or be a batch of such observations."


def _array_of(leaf: Leaf, value: Any, codec: Codec) -> np.ndarray:
    try:
        value = pick(value, leaf.path)
    except (KeyError, IndexError, TypeError, ValueError):
        raise UsageError(f"The observation lacks '{leaf.name}'. {_expectation(codec)}") from None
    try:
        array = np.array(value)
        return array if array.dtype.kind in "biuf" else array.astype(float)  # None becomes NaN.
    except (TypeError, ValueError):
        raise UsageError(f"'{leaf.name}' is not an array of numbers. {_expectation(codec)}") from None


def _check_numbers(leaf: Leaf, array: np.ndarray, saturating: bool) -> None:
    if array.dtype.kind != "f":
        return
    with np.errstate(over="ignore"):
        values = array.astype(np.float32)
    usable = np.isfinite(values)
    if saturating and isinstance(leaf.space, spaces.Box):
        usable |= (values == leaf.space.low) | (values == leaf.space.high)
    if not usable.all():
        index = np.argwhere(~usable)[0].tolist()
        value = array[tuple(index)]
        raise UsageError(
            f"The observation holds {'NaN' if np.isnan(value) else value} in '{leaf.name}'"
            f"{f' at {index}' if index else ''}, so no action can be chosen. Give it finite numbers."
        )
