"""Turns the arrays under an observation's `action_mask` into one flag for each option of each choice."""

import math
from collections import defaultdict
from types import ModuleType

import numpy as np
from gymnasium import Space, spaces

from paceline.core.errors import UsageError
from paceline.envs.actions import ActionCodec
from paceline.envs.array_ops import AnyArray, cast, join_columns
from paceline.envs.masks import MASK_KEY, Maskable
from paceline.envs.nested_spaces import ArraySpace, KeyPath, SetSpace, leaves, path_name

NEVER = -1  # No entry of a mask has this value.
WITHOUT = "To train without the mask, set algo.mask_actions=false."


class MaskCodec:
    """Reads a mask that is flat, or nested as the action space's `sample` takes it.

    A part of the action that has no mask is free. A MultiBinary's mask may fix each bit at 0 or 1, or leave
    it free with a 2.
    """

    def __init__(self, mask_space: Space, actions: ActionCodec) -> None:
        if not actions.choices:
            raise UsageError(
                f"An {MASK_KEY} needs Discrete or MultiDiscrete actions, or MultiBinary ones with algo=ppo "
                f"or algo=a3c. {WITHOUT}"
            )
        if any(isinstance(part, SetSpace) for _, part in leaves(mask_space)):
            raise UsageError(
                f"The {MASK_KEY} varies in size. Make it MultiBinary({sum(actions.choices)}). "
                f"With algo.picks, its entries past the last item are ignored. {WITHOUT}"
            )
        self._actions, self.size = actions, sum(actions.choices)
        self._element, self._forbidding = np.zeros(self.size, np.int64), np.full(self.size, NEVER, np.float32)
        """For each option, the entry of the joined arrays that it looks at, and the value that forbids it."""
        arrays = [(path, part) for path, part in leaves(mask_space) if isinstance(part, ArraySpace)]
        groups: dict[KeyPath, list[ArraySpace]] = defaultdict(list)
        for path, part in arrays:
            groups[self._masked_by(path)].append(part)
        self._fixes_bits, first = list[bool](), 0
        for path, group in groups.items():
            entries = first + np.arange(sum(math.prod(part.shape or ()) for part in group))
            self._fixes_bits += [self._connect(path, group, entries)] * len(group)
            first += len(entries)
        self._is_plain = np.array_equal(self._element, np.arange(first)) and not self._forbidding.any()
        self._branch = np.arange(len(actions.choices)).repeat(actions.choices)
        self._members = np.eye(len(actions.choices), dtype=np.float32)[self._branch]
        self._is_first = (np.diff(self._branch, prepend=-1) > 0).astype(np.float32)

    def encode(self, arrays: list[AnyArray], xp: ModuleType) -> AnyArray:
        """Returns the flags [N, options], given the mask's arrays [N, entries] in the order of its space."""
        floats = [cast(xp, array, np.float32) for array in arrays]
        pairs = zip(floats, self._fixes_bits, strict=True)
        allowed = join_columns(xp, [raw if bits else cast(xp, raw > 0, np.float32) for raw, bits in pairs])
        if not self._is_plain:
            looked_at = allowed[:, xp.asarray(self._element)]
            allowed = cast(xp, looked_at != xp.asarray(self._forbidding), np.float32)
        if len(self._actions.choices) > 1:
            # As in Gymnasium, a choice with no option left takes its first, while the others go on.
            counts = allowed @ xp.asarray(self._members)
            total = counts @ xp.asarray(np.ones((len(self._actions.choices), 1), np.float32))
            idle = cast(xp, counts == 0, np.float32) * cast(xp, total > 0, np.float32)
            allowed = allowed + idle[:, xp.asarray(self._branch)] * xp.asarray(self._is_first)
        return cast(xp, allowed, np.uint8)

    def _masked_by(self, path: KeyPath) -> KeyPath:
        """Returns the part of the action that the mask's array at `path` belongs to."""
        for part in self._actions.parts:
            if part.path[: len(path)] == path or path[: len(part.path)] == part.path:
                return min(path, part.path, key=len)
        raise UsageError(
            f"The {MASK_KEY} has a part '{path_name(path, '')}', and the actions {self._actions.space} have "
            f"none. Give it their keys. {WITHOUT}"
        )

    def _connect(self, path: KeyPath, group: list[ArraySpace], entries: np.ndarray) -> bool:
        """Points the options under `path` at these entries, and returns whether they fix single bits."""
        under = [(options, space) for at, options, space in self._options() if at[: len(path)] == path]
        maskable = [(options, space) for options, space in under if isinstance(space, Maskable)]
        every, usual = ([i for options, _ in parts for i in options] for parts in (under, maskable))
        if not (every or maskable):  # A Tuple needs a placeholder where its action is a Box.
            return False
        for options in (every, usual):
            if len(options) == len(entries):
                self._element[options], self._forbidding[options] = entries, 0
                return False
        is_bits = len(under) == 1 and isinstance(under[0][1], spaces.MultiBinary)
        if is_bits and len(every) == 2 * len(entries) and all(map(_can_hold_two, group)):
            self._element[every], self._forbidding[every] = entries.repeat(2), np.tile([1, 0], len(entries))
            return True
        bits = f", or Box(0, 2, {under[0][1].shape}, int8) in which 2 leaves a bit free" if is_bits else ""
        raise UsageError(
            f"The {path_name((MASK_KEY, *path), '')} is {', '.join(map(str, group))}, and there are "
            f"{len(every)} choices. Make it MultiBinary({len(every)}){bits}. {WITHOUT}"
        )

    def _options(self) -> list[tuple[KeyPath, range, Space]]:
        """Returns each part of the action with the places of its options. A continuous part has none."""
        found, first = [], 0
        for part, (_, space) in zip(self._actions.parts, leaves(self._actions.space), strict=True):
            count = int((part.high - part.low + 1).sum()) if part.is_choice else 0
            found.append((part.path, range(first, first + count), space))
            first += count
        return found


def _can_hold_two(space: ArraySpace) -> bool:
    return not isinstance(space, spaces.MultiBinary) and space.dtype != np.bool_
