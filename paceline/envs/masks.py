"""Action masks as environments give them: in any form that the action space's `sample` takes, or flat."""

import reprlib
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import Space, spaces

from paceline.core.errors import UsageError
from paceline.envs.nested_spaces import leaves

MASK_KEY = "action_mask"
MASK_METHOD = "action_masks"
Maskable = spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary


def mask_size(space: Space) -> int:
    """Returns the length of an action space's flat mask, with an entry for each option of each choice."""
    parts = [part for _, part in leaves(space) if isinstance(part, Maskable)]
    return sum(spaces.flatdim(part) * (1 + isinstance(part, spaces.MultiBinary)) for part in parts)


def flat_mask(space: Space, mask: Any) -> np.ndarray:
    """Returns one mask of this action space as a flat array. None, for any part, allows all of that part."""
    size = mask_size(space)
    if mask is None or not size:
        return np.ones(size, np.int8)
    if isinstance(space, spaces.Dict) and isinstance(mask, Mapping) and mask.keys() <= space.keys():
        return np.concatenate([flat_mask(part, mask.get(key)) for key, part in space.items()])
    if isinstance(space, spaces.Tuple) and _has_parts(mask) and len(mask) == len(space):
        return np.concatenate([flat_mask(*pair) for pair in zip(space, mask, strict=True)])
    values = _joined(mask)
    if values.dtype.kind in "biuf" and len(values) == size:
        return (values > 0).astype(np.int8)
    if isinstance(space, spaces.MultiBinary) and values.dtype.kind in "iuf" and 2 * len(values) == size:
        return np.column_stack([values != 1, values != 0]).ravel().astype(np.int8)  # A 2 leaves a bit free.
    raise UsageError(
        f"The {MASK_KEY} {reprlib.repr(mask)} does not fit the actions {space}. Give one that the space's "
        f"sample takes, or a flat one of length {size}. To train without it, set algo.mask_actions=false."
    )


def _has_parts(mask: object) -> bool:
    is_list = isinstance(mask, tuple | list) or (isinstance(mask, np.ndarray) and mask.ndim > 0)
    return is_list and not np.isscalar(next(iter(mask), 0))  # type: ignore[call-overload]


def _joined(mask: Any) -> np.ndarray:
    return np.concatenate([_joined(part) for part in mask]) if _has_parts(mask) else np.ravel(mask)


def has_mask(observation_space: Space) -> bool:
    return isinstance(observation_space, spaces.Dict) and MASK_KEY in observation_space.spaces


def space_with_mask(observation_space: Space, action_space: Space) -> spaces.Dict:
    is_dict = isinstance(observation_space, spaces.Dict)
    parts = dict(observation_space.spaces) if is_dict else {"observation": observation_space}  # type: ignore[attr-defined]
    return spaces.Dict({**parts, MASK_KEY: spaces.MultiBinary(mask_size(action_space))})


def with_mask(observation: Any, mask: np.ndarray) -> dict[str, Any]:
    """Returns an observation of `space_with_mask`."""
    return {
        **(observation if isinstance(observation, Mapping) else {"observation": observation}),
        MASK_KEY: mask,
    }


def gives_mask_beside(env: gym.Env) -> bool:
    """Returns whether the environment has a mask in a method, or in the `info` of a reset, which it makes."""
    if env.has_wrapper_attr(MASK_METHOD) and callable(env.get_wrapper_attr(MASK_METHOD)):
        return True
    try:
        return MASK_KEY in env.reset(seed=0)[1]
    except Exception:  # The run meets the same error at its first reset, and reports it with its source.
        return False
