"""Compares a dataset's spaces with an environment's."""

from collections.abc import Mapping

import numpy as np
from gymnasium import Space, spaces

from paceline.core.task import MASK
from paceline.envs.masks import MASK_KEY, has_mask
from paceline.envs.nested_spaces import ArraySpace, category_sizes, path_name
from paceline.envs.spaces import MIN_IMAGE_SIDE, Codec
from paceline.platform.datasets.layout import StoredPath, stored_leaves, stored_path


def describe_mismatch(recorded: Space, wanted: Space, kind: str) -> str | None:
    """Returns a sentence about the first part of the `kind` of space that differs, or None if none does."""
    return _first_difference(stored_leaves(recorded), stored_leaves(wanted), recorded, wanted, kind)


def match_observations(
    recorded: Space, wanted: Space, codec: Codec
) -> tuple[list[StoredPath | None], str | None]:
    """Returns where a dataset holds each of the codec's leaves, and a sentence if the spaces differ.

    A dataset need not have the parts that the codec leaves out. Only one side may have an action mask, since
    that may have been added to the environment's own observation. The place of a missing mask is None.
    """
    theirs = stored_leaves(recorded)
    places = {path: path for path in theirs}
    if has_mask(wanted) and not isinstance(recorded, spaces.Dict):
        places = {("observation", *path): path for path in theirs}
    elif has_mask(recorded) and not isinstance(wanted, spaces.Dict):
        places = {path[1:] if path[0] == "observation" else path: path for path in theirs}
    ours = {
        stored_path(leaf.path): leaf.space
        for leaf in codec.leaves
        if leaf.field != MASK or has_mask(recorded)
    }
    unused = {
        path for path in places if path in stored_leaves(wanted) or path[:1] == (MASK_KEY,)
    } - ours.keys()
    used = {path: theirs[place] for path, place in places.items() if path not in unused}
    mismatch = _first_difference(used, ours, recorded, wanted, "observation")
    return [places.get(stored_path(leaf.path)) for leaf in codec.leaves], mismatch


def _first_difference(
    theirs: dict[StoredPath, ArraySpace],
    ours: Mapping[StoredPath, Space],
    recorded: Space,
    wanted: Space,
    kind: str,
) -> str | None:
    for path in {**ours, **theirs}:
        name = f"{kind} '{path_name(path, '')}'" if path else f"{kind} space"
        if path not in theirs or path not in ours:
            return f"they differ in the {name}, as it has {recorded} and the environment has {wanted}"
        if not _alike(theirs[path], ours[path], same_bounds=kind == "action"):
            return f"its {name} is {theirs[path]}, and the environment's is {ours[path]}"
    return None


def describe_other_units(recorded: Space, wanted: Space, values: np.ndarray, name: str) -> str | None:
    """Returns a sentence if the bounds differ, and `values` miss the wanted ones by more than their width."""
    if not (isinstance(recorded, spaces.Box) and isinstance(wanted, spaces.Box)) or _same_bounds(
        recorded, wanted
    ):
        return None
    low, high, values = wanted.low.astype(float), wanted.high.astype(float), values.reshape(-1, *wanted.shape)
    with np.errstate(over="ignore", invalid="ignore"):
        far = values[(high > low) & ((values < low - (high - low)) | (values > high + (high - low)))]
    if not len(far):
        return None
    return f"its '{name}' is {recorded} and holds {far[0]:g}, far outside the environment's {wanted}"


def _same_bounds(theirs: spaces.Box, ours: spaces.Box) -> bool:
    return np.allclose(np.array([theirs.low, theirs.high], float), np.array([ours.low, ours.high], float))


def _has_scale_in_bounds(theirs: spaces.Box, ours: spaces.Box) -> bool:
    """Whether other bounds mean other units, as they do for pictures, and between whole and real numbers."""
    is_whole = [not np.issubdtype(space.dtype, np.floating) for space in (theirs, ours)]
    is_picture = len(ours.shape) > 1 and min(sorted(ours.shape)[-2:]) >= MIN_IMAGE_SIDE
    # The bounds of a picture tell its white, but those of a grid or a table may only have been loosened.
    whites = {float(space.high.max()) for space in (theirs, ours)}
    return is_whole[0] != is_whole[1] or (is_picture and whites <= {1, 255})


def _alike(theirs: ArraySpace, ours: Space, same_bounds: bool) -> bool:
    if isinstance(theirs, spaces.Box) and isinstance(ours, spaces.Box):
        if theirs.shape != ours.shape:
            return False
        return _same_bounds(theirs, ours) or not (same_bounds or _has_scale_in_bounds(theirs, ours))
    same_start = np.array_equal(getattr(theirs, "start", 0), getattr(ours, "start", 0))
    same_sizes = theirs.shape == ours.shape and _sizes(theirs) == _sizes(ours)
    return type(theirs) is type(ours) and same_sizes and same_start


def _sizes(space: Space) -> list[int]:
    return [] if (sizes := category_sizes(space)) is None else sizes.tolist()
