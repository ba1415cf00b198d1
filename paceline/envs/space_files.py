"""Gymnasium's spaces as JSON, so that a saved policy can act where its environment is not installed."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from paceline.envs.nested_spaces import ArraySpace, is_set_of_arrays, row_spaces


def describe_space(space: Space) -> dict[str, Any]:
    """Returns a space as JSON data. A space that holds no arrays, such as text, is marked as unused."""
    if isinstance(space, spaces.Dict):
        return {"kind": "Dict", "parts": [[key, describe_space(part)] for key, part in space.items()]}
    if isinstance(space, spaces.Tuple):
        return {"kind": "Tuple", "parts": [describe_space(part) for part in space]}
    if isinstance(space, spaces.Sequence) and is_set_of_arrays(space):
        return {"kind": "Sequence", "item": describe_space(space.feature_space), "stack": space.stack}
    if isinstance(space, spaces.Graph) and is_set_of_arrays(space):
        return {"kind": "Graph", "rows": [describe_space(row) for row in row_spaces(space)]}
    if not isinstance(space, ArraySpace):
        return {"kind": "Unused"}
    described = {"dtype": str(space.dtype), "shape": list(map(int, space.shape or ()))}
    if isinstance(space, spaces.Box):
        return {"kind": "Box", **described, "low": _bound(space.low), "high": _bound(space.high)}
    if isinstance(space, spaces.MultiBinary):
        return {"kind": "MultiBinary", **described}
    sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return {"kind": "Categories", **described, "sizes": sizes.tolist(), "start": space.start.tolist()}


def rebuild_space(described: dict[str, Any]) -> Space:
    """Returns the space that `describe_space` described."""
    match described:
        case {"kind": "Dict", "parts": parts}:
            return spaces.Dict([(key, rebuild_space(part)) for key, part in parts])
        case {"kind": "Tuple", "parts": parts}:
            return spaces.Tuple(map(rebuild_space, parts))
        case {"kind": "Sequence", "item": item, "stack": stack}:
            return spaces.Sequence(rebuild_space(item), stack=stack)
        case {"kind": "Graph", "rows": [nodes, *edges]}:
            return spaces.Graph(rebuild_space(nodes), rebuild_space(edges[0]) if edges else None)
        case {"kind": "Unused"}:
            return Space()
        case {"kind": "Box", "shape": shape, "dtype": dtype}:
            low, high = (_array(described[bound], shape, dtype) for bound in ("low", "high"))
            return spaces.Box(low, high, tuple(shape), dtype)
        case {"kind": "MultiBinary", "shape": shape}:
            return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
        case {"shape": []}:
            return spaces.Discrete(described["sizes"], start=described["start"], dtype=described["dtype"])
    return spaces.MultiDiscrete(described["sizes"], described["dtype"], start=described["start"])


def _bound(array: np.ndarray) -> list[str]:
    """Returns a bound as text, because JSON has no infinity. Equal values, as in an image, are kept once."""
    values = array.ravel()[:1] if (array == array.flat[0]).all() else array.ravel()
    return [repr(int(value) if isinstance(value, bool) else value) for value in values.tolist()]


def _array(bound: list[str], shape: list[int], dtype: str) -> np.ndarray:
    number = float if np.issubdtype(dtype, np.floating) else int
    return np.resize(np.array([number(value) for value in bound], dtype), shape)
