"""Translation from a policy's flat actions to those of the environment's own action space."""

import copy
import math
from collections.abc import Collection, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from paceline.core.errors import UsageError
from paceline.envs.array_ops import AnyArray, cast
from paceline.envs.nested_spaces import ArraySpace, KeyPath, assemble, category_sizes, leaves, pick

# An integer with more values is learned sooner as a real number, because neighbouring values act alike.
MAX_INTEGER_CHOICES = 16


def integer_choices_for(action_kinds: Collection[str]) -> float:
    """Returns the most values that an integer action may have and still count as a discrete choice.

    `action_kinds` are the kinds of action that the algorithm supports.
    """
    if "continuous" not in action_kinds:
        return math.inf
    return MAX_INTEGER_CHOICES if "multi-discrete" in action_kinds else 0


class ActionPart(NamedTuple):
    """One array of the environment's action, with its place in the action space and its bounds."""

    path: KeyPath
    shape: tuple[int, ...]
    dtype: np.dtype
    low: np.ndarray
    high: np.ndarray
    is_choice: bool
    is_open: bool = False
    """Whether the values have no bounds at all, and so pass between policy and environment as they are."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def decode(self, columns: AnyArray, xp: ModuleType) -> AnyArray:
        """Returns legal values from `columns`, which hold indices for a choice or else lie in [-1, 1]."""
        values, low, high = columns.reshape((-1, *self.shape)), xp.asarray(self.low), xp.asarray(self.high)
        if self.is_open:
            return cast(xp, values, self.dtype)
        if self.is_choice:
            return cast(xp, cast(xp, values, np.int64) + low, self.dtype)
        if self.dtype.kind == "f":
            values = cast(xp, low + (values + 1) / 2 * (high - low), self.dtype)
        else:  # Each integer gets an equal share of [-1, 1].
            values = low + cast(xp, (cast(xp, values, np.float64) + 1) / 2 * (high - low + 1), np.int64)
        return cast(xp, xp.minimum(xp.maximum(values, low), high), self.dtype)

    def encode(self, values: np.ndarray) -> np.ndarray:
        """Returns the columns that `decode` turns into these values, or into the nearest legal ones."""
        if self.is_open:
            return values.reshape(-1, self.size)
        offset = np.clip(values.reshape(-1, *self.shape), self.low, self.high).astype(float) - self.low
        if self.is_choice:
            return offset.reshape(len(offset), -1)
        span = self.high.astype(float) - self.low
        share = offset / np.where(span, span, 1) if self.dtype.kind == "f" else (offset + 0.5) / (span + 1)
        return 2 * share.reshape(len(share), -1) - 1


class ActionCodec:
    """Decodes a policy's flat actions, which hold every choice's index and then each continuous value."""

    def __init__(self, space: Space, integer_choices: float = MAX_INTEGER_CHOICES) -> None:
        """An integer with more than `integer_choices` values is chosen as a real number, and rounded."""
        self.space = space
        self.parts = [_describe(path, part, integer_choices) for path, part in leaves(space)]
        self._is_plain = [isinstance(part, spaces.Discrete) for _, part in leaves(space)]
        sizes = [(part.high - part.low + 1).ravel().tolist() for part in self.parts if part.is_choice]
        self.choices = tuple(size for part in sizes for size in part)
        self.dimensions = sum(part.size for part in self.parts if not part.is_choice)
        if not (self.choices or self.dimensions):
            raise UsageError(f"The action space {space} is empty. Give it at least one action.")
        self._columns, following = [], {True: 0, False: len(self.choices)}
        for part in self.parts:
            self._columns.append(slice(following[part.is_choice], following[part.is_choice] + part.size))
            following[part.is_choice] += part.size

    @property
    def branches(self) -> tuple[int, ...]:
        """The number of options in each choice, or nothing if the whole action is one plain index."""
        plain = len(self.choices) == 1 and not (
            self.dimensions or isinstance(self.space, spaces.MultiDiscrete)
        )
        return () if plain else self.choices

    def encode(self, actions: Any) -> np.ndarray:
        """Turns a batch of the environment's own actions into a policy's."""
        parts = sorted(self.parts, key=lambda part: not part.is_choice)
        flat = np.hstack([part.encode(np.asarray(pick(actions, part.path))) for part in parts])
        if self.dimensions:
            return flat.astype(np.float32)
        return flat.astype(np.int64) if self.branches else flat[:, 0].astype(np.int64)

    def decode_parts(self, actions: AnyArray, xp: ModuleType = np) -> list[AnyArray]:
        """Returns a batch of legal values for each of `parts`."""
        flat = actions.reshape((-1, len(self.choices) + self.dimensions))
        return [part.decode(flat[:, at], xp) for part, at in zip(self.parts, self._columns, strict=True)]

    def decode(self, actions: np.ndarray) -> Any:
        """Returns a batch of actions in the form that a vector environment takes."""
        return assemble(self.space, iter(self.decode_parts(actions)))

    def decode_each(self, actions: np.ndarray) -> Sequence[Any] | np.ndarray:
        """Returns one action for each environment, with plain integers for `Discrete` spaces."""
        pairs = zip(self.decode_parts(actions), self._is_plain, strict=True)
        parts = [part.tolist() if is_plain else part for part, is_plain in pairs]
        if not self.parts[0].path:
            return parts[0]
        return [assemble(self.space, iter(values)) for values in zip(*parts, strict=True)]


def bounded(space: Space, bound: float | None) -> Space:
    """Returns the action space with `bound` or its negative in place of every bound that a Box lacks."""
    if bound is None:
        return space
    if isinstance(space, spaces.Dict | spaces.Tuple):
        space = copy.copy(space)
        if isinstance(space, spaces.Dict):
            space.spaces = {key: bounded(part, bound) for key, part in space.spaces.items()}
        else:
            space.spaces = tuple(bounded(part, bound) for part in space.spaces)
    if not isinstance(space, spaces.Box) or _is_bounded(space):
        return space
    huge = np.finfo(space.dtype).max / 2 if space.dtype.kind == "f" else 2**30
    low = np.where(space.low <= -huge, -bound, space.low)
    high = np.where(space.high >= huge, bound, space.high)
    if (low > high).any():
        raise UsageError(f"env.action_bound={bound:g} leaves no action in {space}. Raise it.")
    return spaces.Box(low.astype(space.dtype), high.astype(space.dtype), dtype=space.dtype.type)


def is_open(space: Space) -> bool:
    """Returns whether the whole action is one Box of real numbers with no bound at either end."""
    return (
        isinstance(space, spaces.Box)
        and not (space.bounded_below.any() or space.bounded_above.any())
        and space.dtype.kind == "f"
    )


def unbounded_error(space: Space) -> UsageError:
    return UsageError(
        f"The action space {space} has infinite bounds, so actions and noise cannot be scaled to it. "
        "Give it finite bounds, or set env.action_bound to the largest action that the policy needs."
    )


def lacks_bounds(space: Space) -> bool:
    return any(isinstance(part, spaces.Box) and not _is_bounded(part) for _, part in leaves(space))


def _is_bounded(space: spaces.Box) -> bool:
    """The largest number of a type often stands in for infinity."""
    if space.dtype.kind != "f":
        return space.is_bounded() and bool(np.all(space.high.astype(float) - space.low < 2**31 - 1))
    with np.errstate(over="ignore"):
        return space.is_bounded() and bool(np.all(space.high - space.low < np.inf))


def _describe(path: KeyPath, space: Space, integer_choices: float) -> ActionPart:
    if not isinstance(space, ArraySpace):
        raise UsageError(
            f"The action space {space} is not supported. Wrap the environment so that it takes Discrete, "
            "MultiDiscrete, MultiBinary or bounded Box actions, or a Tuple or Dict of them."
        )
    shape, dtype = tuple(map(int, space.shape or ())), np.dtype(space.dtype)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        first, sizes = np.array(space.start, np.int64), np.array(category_sizes(space), np.int64)
        return ActionPart(path, shape, dtype, first, first + sizes.reshape(shape) - 1, True)
    if isinstance(space, spaces.MultiBinary):
        return ActionPart(path, shape, dtype, np.zeros(shape, int), np.ones(shape, int), integer_choices >= 2)
    if not path and is_open(space):
        return ActionPart(path, shape, dtype, space.low, space.high, is_choice=False, is_open=True)
    if not _is_bounded(space):
        raise unbounded_error(space)
    low, high = (bound if dtype.kind == "f" else bound.astype(np.int64) for bound in (space.low, space.high))
    is_choice = dtype.kind != "f" and bool((high - low).max() < integer_choices)
    return ActionPart(path, shape, dtype, low, high, is_choice)
