"""The arguments for a user's classes, in a form that YAML and JSON hold without changing them.

A value of a type that those formats lack is written as a dict with a tag, such as `{"$tuple": [1, 2]}`.
Settings stay in that form until `revive` builds the real values for a constructor.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from paceline.core.errors import UsageError

SCALARS = (str, int, float, bool, type(None))


def storable(value: object, key: str) -> object:
    """Returns the value of the setting `key` in tagged form, or raises `UsageError` if it has none."""
    if isinstance(value, np.generic):
        value = value.item()
    if type(value) in SCALARS:
        return value
    if isinstance(value, Mapping):
        names = [name.item() if isinstance(name, np.generic) else name for name in value]
        if all(type(name) in (str, int, float, bool) for name in names):
            return {n: storable(item, f"{key}.{n}") for n, item in zip(names, value.values(), strict=True)}
        return {"$items": [[storable(part, key) for part in pair] for pair in value.items()]}
    if type(value) is tuple:
        return {"$tuple": storable(list(value), key)}
    if isinstance(value, Sequence) and not isinstance(value, str | bytes | tuple):
        return [storable(item, key) for item in value]
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufU":
        return {"$array": value.ravel().tolist(), "shape": list(value.shape), "dtype": value.dtype.str[1:]}
    if isinstance(value, os.PathLike):
        return {"$path": os.fspath(value)}
    raise UsageError(
        f"{key}={value!r} cannot be saved with the run's settings. Give numbers, text, paths, arrays, "
        "lists, tuples or dicts, and pass other objects to the environment in its factory."
    )


def for_json(value: Any) -> Any:
    """Tags the dicts whose keys JSON would turn into text."""
    if isinstance(value, list):
        return [for_json(item) for item in value]
    if not isinstance(value, dict):
        return value
    named = {name: for_json(item) for name, item in value.items() if isinstance(name, str)}
    others = [[name, for_json(item)] for name, item in value.items() if not isinstance(name, str)]
    return named | {"$items": [*named.get("$items", []), *others]} if others else named


def revive(value: Any) -> Any:
    """Builds the real value from its tagged form, as a fresh copy that the receiver is free to change."""
    match value:
        case list():
            return [revive(item) for item in value]
        case {"$tuple": items}:
            return tuple(revive(items))
        case {"$array": items, "shape": shape, "dtype": dtype}:
            return np.array(items, dtype).reshape(shape)
        case {"$path": path}:
            return Path(path)
        case dict():
            named = {name: revive(item) for name, item in value.items() if name != "$items"}
            return dict(revive(value.get("$items", []))) | named
    return value
