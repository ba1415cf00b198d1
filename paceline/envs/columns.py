"""Lays an observation's arrays side by side as the columns of one vector, or of each row of a set."""

from types import ModuleType
from typing import NamedTuple

import numpy as np
from gymnasium import Space, spaces

from paceline.core.errors import UsageError
from paceline.envs.array_ops import AnyArray, cast
from paceline.envs.nested_spaces import KeyPath, SetSpace, category_sizes, path_name
from paceline.envs.rounding import RoundingWatch

LARGEST_EXACT = 2**24  # Float32 holds every integer up to this one.
WHOLE = "observation"
"""The name of an observation that has no parts."""


class Leaf(NamedTuple):
    """One array or one set of the environment's observation, and the field that it goes to."""

    path: KeyPath
    space: Space
    field: str

    @property
    def name(self) -> str:
        return path_name(self.path, WHOLE)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the array that `Codec.split` gives, in which a whole set is one object."""
        return (1,) if isinstance(self.space, SetSpace) else self.space.shape or ()


def float_type(space: Space, precise: bool) -> str:
    """Returns float64 for `precise` values, if float32 cannot hold all that the space allows."""
    if not (precise and isinstance(space, spaces.Box) and space.dtype.itemsize >= 4):
        return "float32"
    if space.dtype.kind == "f":
        return "float32" if space.dtype == np.float32 else "float64"
    largest = np.abs(np.array([space.low, space.high], float)).max(initial=0)
    return "float64" if largest > LARGEST_EXACT else "float32"


def declared_range(space: Space) -> np.ndarray:
    """Returns the lowest and the highest values [2, ...]. Only a Box declares any."""
    if isinstance(space, spaces.Box):
        return np.array([space.low, space.high], float)
    return np.tile([[-np.inf], [np.inf]], spaces.flatdim(space))


def check_type(leaf: Leaf, values: np.ndarray, stored: str, watch: RoundingWatch | None) -> None:
    """Refuses values of another type than the declared one, if storing them would change them."""
    if watch and stored == "float32" and values.dtype.itemsize > 4:
        watch.watch(leaf.name, values)
    if stored in ("float32", "float64"):
        return
    with np.errstate(invalid="ignore"):
        if np.array_equal(values.astype(stored), values):
            return
    raise UsageError(
        f"The space of '{leaf.name}' declares {leaf.space.dtype}, but its values are {values.dtype}, "
        f"from {values.min():g} to {values.max():g}, which that type cannot hold. "
        "Correct the space or the values."
    )


class Columns:
    """The columns of some leaves, in the order in which they were added, with categories one-hot."""

    def __init__(self, watch: RoundingWatch | None) -> None:
        """With a `watch`, the columns are precise, and it is shown any values that are rounded after all."""
        self.leaves: list[Leaf] = []
        self.width, self.dtype = 0, "float32"
        self.codes: list[tuple[int, int]] = []
        """The start and the length of each one-hot or binary code."""
        self._watch = watch
        self._layouts: list[tuple[int, tuple[np.ndarray, np.ndarray] | None]] = []
        """Each leaf's number of elements and, for each column of a one-hot code, the element that it looks at
        and the value that sets it."""

    def add(self, leaf: Leaf) -> None:
        space, one_hot = leaf.space, None
        size, sizes = int(spaces.flatdim(space)), category_sizes(space)
        if sizes is not None:
            assert isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
            categories = [first + np.arange(n) for first, n in zip(np.ravel(space.start), sizes, strict=True)]
            one_hot = np.arange(len(sizes)).repeat(sizes), np.concatenate(categories)
        if not isinstance(space, spaces.Box):
            self.codes.append((self.width, size))
        self.leaves.append(leaf)
        self._layouts.append((size if sizes is None else len(sizes), one_hot))
        self.width += size
        self.dtype = np.result_type(self.dtype, float_type(space, self._watch is not None)).name

    def declared_range(self) -> np.ndarray:
        """Returns the lowest and the highest value of each column, as [2, width]."""
        return np.hstack([declared_range(leaf.space).reshape(2, -1) for leaf in self.leaves])

    def encode(self, arrays: list[AnyArray], xp: ModuleType = np, axes: int = 1) -> AnyArray:
        """Takes one array for each leaf, all with the same leading `axes`, and returns [..., width]."""
        columns = []
        for leaf, (elements, one_hot), values in zip(self.leaves, self._layouts, arrays, strict=True):
            if xp is np and values.dtype != leaf.space.dtype:
                check_type(leaf, values, "int64" if one_hot else self.dtype, self._watch)
            values = values.reshape((*values.shape[:axes], elements))
            if one_hot:
                element, category = map(xp.asarray, one_hot)
                values = cast(xp, values, np.int64)[..., element] == category
            columns.append(cast(xp, values, self.dtype))
        return columns[0] if len(columns) == 1 else xp.concatenate(columns, axis=-1)
