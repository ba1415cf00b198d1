"""Conversion of nested Dict and Tuple spaces to flat lists of their parts, and back."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import Space, spaces

KeyPath = tuple[str | int, ...]
ArraySpace = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
SetSpace = spaces.Sequence | spaces.Graph


def leaves(space: Space, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Space]]:
    """Yields each part of a space that is not a Dict or a Tuple, with the keys that lead to it."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        for key, part in parts:
            yield from leaves(part, (*path, key))
    else:
        yield path, space


def row_spaces(space: SetSpace) -> list[Space]:
    """Returns the space of a Sequence's items, or those of a Graph's nodes and, if given, its edges."""
    if isinstance(space, spaces.Sequence):
        return [space.feature_space]
    return [space.node_space, *([] if space.edge_space is None else [space.edge_space])]


def is_set_of_arrays(space: Space) -> bool:
    """Returns whether this is a Sequence or a Graph whose items hold some arrays, and nothing else."""
    parts = [list(leaves(row)) for row in row_spaces(space)] if isinstance(space, SetSpace) else [[]]
    return bool(parts[0]) and all(isinstance(part, ArraySpace) for row in parts for _, part in row)


def assemble(space: Space, values: Iterator[Any]) -> Any:
    """Puts one value for each of the space's `leaves` into its dicts and tuples."""
    if isinstance(space, spaces.Dict):
        return {key: assemble(part, values) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(assemble(part, values) for part in space.spaces)
    return next(values)


def in_order_of(space: Space, model: Space | None) -> Space:
    """Returns the space with the keys of each Dict in the order of `model`'s. Further keys come last."""
    ordered = copy.copy(space) if isinstance(space, spaces.Dict | spaces.Tuple) else space
    if isinstance(ordered, spaces.Dict) and isinstance(model, spaces.Dict):
        keys = [key for key in {**model.spaces, **ordered.spaces} if key in ordered.spaces]
        ordered.spaces = {key: in_order_of(ordered[key], model.spaces.get(key)) for key in keys}
    elif isinstance(ordered, spaces.Tuple) and isinstance(model, spaces.Tuple):
        models = dict(enumerate(model))
        ordered.spaces = tuple(in_order_of(part, models.get(i)) for i, part in enumerate(ordered))
    elif isinstance(space, spaces.Sequence) and isinstance(model, spaces.Sequence):
        ordered = spaces.Sequence(in_order_of(space.feature_space, model.feature_space), stack=space.stack)
    elif isinstance(space, spaces.Graph) and isinstance(model, spaces.Graph):
        edges = None if space.edge_space is None else in_order_of(space.edge_space, model.edge_space)
        ordered = spaces.Graph(in_order_of(space.node_space, model.node_space), edges)
    return ordered


def category_sizes(space: Space) -> np.ndarray | None:
    """Returns the number of categories in each element, or None if the space holds no categories."""
    if isinstance(space, spaces.Discrete):
        return np.ravel(space.n)
    return np.ravel(space.nvec) if isinstance(space, spaces.MultiDiscrete) else None


def pick(value: Any, path: KeyPath) -> Any:
    """Returns the part of a nested observation or action that lies at `path`."""
    for key in path:
        value = value[key]
    return value


def path_name(path: KeyPath, whole: str) -> str:
    """Returns the dotted name of a part, or `whole` if the space has no parts."""
    return ".".join(map(str, path)) or whole
