"""Spaces in the short form that programs in other languages read and write."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

MAX_BOUNDS_LISTED = 1024


def plain_spaces(observed: Space, acted: Space) -> dict[str, Any]:
    return {"observation": plain_space(observed), "action": plain_space(acted)}


def plain_space(space: Space | None) -> Any:
    """Returns a space as JSON data. An infinite bound, and a part that holds no numbers, become None."""
    if isinstance(space, spaces.Dict):
        return {str(key): plain_space(part) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return [plain_space(part) for part in space]
    if isinstance(space, spaces.Sequence):
        return {"items": plain_space(space.feature_space)}
    if isinstance(space, spaces.Graph):
        return {"nodes": plain_space(space.node_space), "edges": plain_space(space.edge_space)}
    if isinstance(space, spaces.Box):
        bounds = {"low": _plain_bound(space.low), "high": _plain_bound(space.high)}
        return bounds | {"shape": list(map(int, space.shape)), "dtype": str(space.dtype)}
    if isinstance(space, spaces.MultiBinary):
        return {"choices": np.full(space.shape, 2).tolist()}
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
        return {"choices": sizes.tolist()} | ({"start": space.start.tolist()} if np.any(space.start) else {})
    return None


def _plain_bound(bound: np.ndarray) -> Any:
    """Gives the equal bounds of a large array, such as an image, as one number."""
    if bound.size > MAX_BOUNDS_LISTED and (bound == bound.flat[0]).all():
        bound = np.array(bound.flat[0])
    return np.where(np.isinf(bound), np.array(None), bound.astype(object)).tolist()
