"""Checks the observations that a user hands to an agent, and says by name what is wrong with them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from paceline.core.data import Observations
from paceline.core.errors import UsageError
from paceline.core.task import MASK
from paceline.envs.columns import WHOLE, Leaf
from paceline.envs.masks import MASK_KEY, flat_mask, with_mask
from paceline.envs.nested_spaces import SetSpace, pick
from paceline.envs.spaces import Codec


def encode_checked(
    codec: Codec, observation: Any, saturating: bool, info: Any = None, acted_on: bool = True
) -> tuple[Observations, bool]:
    """Returns the observation as a batch, and whether it was a single one.

    A `saturating` policy can take an infinity, where the space allows one. `info` may hold the action mask,
    which must allow something if the observation is to be `acted_on`.
    """
    observation = _with_flat_mask(codec, observation, info)
    arrays = [_array_of(leaf, observation, codec) for leaf in codec.leaves]
    shapes, expected = [array.shape for array in arrays], [leaf.shape for leaf in codec.leaves]
    single = shapes == expected
    if not single and ([s[1:] for s in shapes] != expected or len({s[:1] for s in shapes} - {()}) != 1):
        raise UsageError(f"{_expectation(codec)} Its shapes are {shapes}.")
    for leaf, array in zip(codec.leaves, arrays, strict=True):
        is_set = isinstance(leaf.space, SetSpace)
        for part, numbers in codec.sets[leaf.field].arrays_in(array) if is_set else [(leaf, array)]:
            _check_numbers(part, numbers, saturating)
    frame = codec.encode([array[np.newaxis] for array in arrays] if single else arrays)
    if acted_on:
        codec.check_masks(frame)
    return frame, single


def _with_flat_mask(codec: Codec, observation: Any, info: Any) -> Any:
    """Gives a policy that takes a flat mask the one in `info`, or in the observation, whatever its form."""
    if [leaf.path for leaf in codec.leaves if leaf.field == MASK] != [(MASK_KEY,)]:
        return observation
    if isinstance(observation, Mapping) and MASK_KEY in observation:
        if not isinstance(mask := observation[MASK_KEY], Mapping | tuple):
            return observation
    elif isinstance(info, Mapping):
        mask = info.get(MASK_KEY)
    else:
        raise UsageError(
            f"The observation lacks '{MASK_KEY}', which this policy keeps to. Put it into the observation, "
            f"or pass the environment's info, as in agent.act(observation, info=info)."
        )
    leaf, space = next(leaf for leaf in codec.leaves if leaf.field != MASK), codec.actions.space
    if leaf.path == (WHOLE,) and isinstance(observation, Mapping) and WHOLE not in observation:
        observation = {WHOLE: observation}  # A set's own value may be a dict.
    first = _array_of(leaf, with_mask(observation, mask), codec)
    if first.ndim <= len(leaf.shape):
        return with_mask(observation, flat_mask(space, mask))
    try:
        rows = [_row(mask, i) for i in range(len(first))]
    except (IndexError, TypeError):
        raise UsageError(f"The {MASK_KEY} should have a row for each of {len(first)} observations.") from None
    return with_mask(observation, np.array([flat_mask(space, row) for row in rows]))


def _row(batch: Any, i: int) -> Any:
    """Takes one mask from a vector's `info`, where Gymnasium marks with `_key` the rows that have `key`."""
    if not isinstance(batch, Mapping):
        return None if batch is None else batch[i]
    marks = {f"_{key}" for key in batch}
    return {
        key: _row(part, i)
        for key, part in batch.items()
        if key not in marks and (f"_{key}" not in batch or batch[f"_{key}"][i])
    }


def _expectation(codec: Codec) -> str:
    forms = (
        f"({type(x.space).__name__})" if isinstance(x.space, SetSpace) else x.shape for x in codec.leaves
    )
    wanted = ", ".join(f"{leaf.name} {form}" for leaf, form in zip(codec.leaves, forms, strict=True))
    return f"The observation should hold {wanted}, or be a batch of such observations."


def _array_of(leaf: Leaf, value: Any, codec: Codec) -> np.ndarray:
    try:
        value = pick(value, leaf.path)
    except (KeyError, IndexError, TypeError, ValueError):
        raise UsageError(f"The observation lacks '{leaf.name}'. {_expectation(codec)}") from None
    if isinstance(leaf.space, SetSpace):
        return codec.sets[leaf.field].hold_any(value)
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
