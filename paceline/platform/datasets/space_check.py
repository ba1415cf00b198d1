"""Compares a dataset's spaces with an environment's."""

import numpy as np
from gymnasium import Space, spaces

from paceline.envs.nested_spaces import ArraySpace, category_sizes, leaves, path_name


def describe_mismatch(recorded: Space, wanted: Space, kind: str) -> str | None:
    """Returns a sentence about the first part of the `kind` of space that differs, or None if none does."""
    theirs, ours = (
        {p: s for p, s in leaves(space) if isinstance(s, ArraySpace)} for space in (recorded, wanted)
    )
    for path in {**ours, **theirs}:
        name = f"{kind} '{path_name(path, '')}'" if path else f"{kind} space"
        if path not in theirs or path not in ours:
            return f"they differ in the {name}, as it has {recorded} and the environment has {wanted}"
        if not _alike(theirs[path], ours[path], same_bounds=kind == "action"):
            return f"its {name} is {theirs[path]}, and the environment's is {ours[path]}"
    return None


def _alike(theirs: ArraySpace, ours: ArraySpace, same_bounds: bool) -> bool:
    if isinstance(theirs, spaces.Box) and isinstance(ours, spaces.Box):
        bounds = [theirs.low, theirs.high], [ours.low, ours.high]
        return theirs.shape == ours.shape and (not same_bounds or np.allclose(*bounds))
    same_start = np.array_equal(getattr(theirs, "start", 0), getattr(ours, "start", 0))
    same_sizes = theirs.shape == ours.shape and _sizes(theirs) == _sizes(ours)
    return type(theirs) is type(ours) and same_sizes and same_start


def _sizes(space: ArraySpace) -> list[int]:
    return [] if (sizes := category_sizes(space)) is None else sizes.tolist()
