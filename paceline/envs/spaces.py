"""Translation between Gymnasium's spaces and the arrays that networks and buffers use."""

from collections.abc import Collection, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from paceline.core.data import Observations, select
from paceline.core.errors import RunError, UsageError
from paceline.core.task import CRITIC, ITEMS, MASK, VECTOR, Field, Part, Task, is_for_critics
from paceline.envs.actions import MAX_INTEGER_CHOICES, ActionCodec
from paceline.envs.array_ops import AnyArray, cast
from paceline.envs.columns import WHOLE, Columns, Leaf, check_type, declared_range, float_type
from paceline.envs.mask_codec import MaskCodec
from paceline.envs.masks import MASK_KEY, mask_size
from paceline.envs.nested_spaces import (
    ArraySpace,
    KeyPath,
    category_sizes,
    is_set_of_arrays,
    leaves,
    path_name,
    pick,
)
from paceline.envs.picks import check_picks
from paceline.envs.rounding import RoundingWatch
from paceline.envs.set_codec import BoxSetCodec, SetCodec

MIN_IMAGE_SIDE = 5


class Reading(NamedTuple):
    """The settings that say how an observation is read."""

    leave_out: tuple[str, ...] = ()
    """The dotted names of the parts that the networks do not see."""
    precise: bool = False
    """Whether a field is float64 if float32 cannot hold all that its spaces allow."""
    masks: bool = True
    """Whether an `action_mask` restricts the actions. Otherwise it is an input like any other."""
    critic_only: tuple[str, ...] = ()
    """The dotted names of the parts that only the critics see."""
    picks: str | None = None
    """The dotted name of the part whose items the actions are."""
    saturating: bool = False
    """Whether the networks can take an infinity in a set, where its space allows one."""

    def leaves_out(self, path: KeyPath) -> bool:
        return _is_within(path, self.leave_out)

    def hides(self, path: KeyPath) -> bool:
        return _is_within(path, self.critic_only)

    def without_critic(self) -> "Reading":
        """Returns the reading of only what a policy sees. Its fields keep their names and their layout."""
        return self._replace(leave_out=self.leave_out + self.critic_only, critic_only=())

    def float_type(self, space: Space) -> str:
        return float_type(space, self.precise)


DEFAULT_READING = Reading()


class Bounds(NamedTuple):
    """The lowest and highest values that the observation space declares for one encoded frame."""

    low: Observations
    high: Observations


def _name(path: KeyPath) -> str:
    return path_name(path, WHOLE)


def _is_within(path: KeyPath, names: tuple[str, ...]) -> bool:
    return any(_name(path[:depth]) in names for depth in range(1, len(path) + 1))


def channels_first(images: AnyArray) -> AnyArray:
    """Puts the channels of a batch of images before their height and width."""
    if len(images.shape) == 3:
        return images[:, None]
    # Two equal neighbouring axes are the picture's sides. Otherwise the shorter end holds the channels.
    first, middle, last = images.shape[1:]
    channels_last = first == middle or (middle != last and last <= first)
    return images.swapaxes(2, 3).swapaxes(1, 2) if channels_last else images


def _image_field(space: Space, floats: str) -> Field | None:
    """Returns the field that stores this space as an image, or None if the space is not an image."""
    if not isinstance(space, spaces.Box):
        return None
    is_bytes = space.dtype in (np.uint8, np.bool_)
    if len(space.shape) != 3 and not (len(space.shape) == 2 and is_bytes):
        return None
    shape = channels_first(space.low[None]).shape[1:]
    if min(shape[1:]) < MIN_IMAGE_SIDE:
        return None
    return Field(shape, "uint8", 1 / max(1, int(space.high.max()))) if is_bytes else Field(shape, floats)


class Codec:
    """Encodes an environment's observations as arrays for the networks, and decodes actions with `actions`.

    Each image becomes a channels-first field, and each set a table. Everything else joins one vector, with
    categories one-hot. The parts that only critics see have images, tables and a vector of their own.
    """

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        integer_choices: float = MAX_INTEGER_CHOICES,
        reading: Reading = DEFAULT_READING,
    ) -> None:
        self.actions = ActionCodec(action_space, integer_choices)
        self.leaves: list[Leaf] = []
        self.unread: dict[str, Space] = {}
        """The parts that are not arrays, such as text, and that `reading` does not leave out by name."""
        self.sets: dict[str, SetCodec] = {}
        """The codec of each set, by its field."""
        self._reading = reading
        self._mask: MaskCodec | None = None
        self._rounding = RoundingWatch() if reading.precise else None
        self._fields: dict[str, Field] = {}
        self._parts: dict[str, Part] = {}
        self._vectors: dict[str, Columns] = {}
        self._images: set[str] = set()
        self._picked: str | None = None
        if reading.picks is not None:
            check_picks(
                reading.picks, observation_space, action_space, reading.leave_out + reading.critic_only
            )
        for path, space in leaves(observation_space):
            if reading.leaves_out(path):
                continue
            if reading.masks and path[:1] == (MASK_KEY,):
                self._mask = self._mask or MaskCodec(pick(observation_space, path[:1]), self.actions)
                self._fields[MASK] = Field((self._mask.size,), "uint8")
                self.leaves += [Leaf(path, space, MASK)] if isinstance(space, ArraySpace) else []
            elif _name(path) == reading.picks or is_set_of_arrays(space):
                self._add_set(path, space)
            elif isinstance(space, ArraySpace):
                self.leaves.append(Leaf(path, space, self._add_field(path, space)))
            else:
                self.unread[_name(path)] = space
        self._fields |= {name: Field((v.width,), v.dtype) for name, v in self._vectors.items() if v.width}
        for field, own in self.sets.items():
            if field == self._picked and self._mask:
                own.add_mask()
                if not isinstance(own, BoxSetCodec):  # Its items carry the mask, which then has their size.
                    del self._fields[MASK]
            self._fields |= own.fields()
        self.lacks_mask = reading.masks and not (self._mask or reading.leaves_out((MASK_KEY,)))
        """Whether the actions could have a mask, and would keep to it, but the observation holds none."""
        self.lacks_mask &= mask_size(action_space) > 0
        if all(is_for_critics(leaf.field) or leaf.field == MASK for leaf in self.leaves):
            raise UsageError(
                f"The observation holds nothing to learn from in {observation_space}. Wrap the environment "
                "so that it gives Box, Discrete, MultiDiscrete or MultiBinary, or a Tuple or Dict of them."
                + (" Or take some part out of env.leave_out." if reading.leave_out else "")
                + (" Or take some part out of algo.critic_only." if reading.critic_only else "")
            )

    def task(self, frame_stack: int) -> Task:
        actions = self.actions
        return Task(
            self._fields,
            actions=sum(actions.choices) + actions.dimensions,
            discrete=not actions.dimensions,
            frame_stack=frame_stack,
            branches=actions.branches,
            parts=self._parts,
            unbounded=actions.parts[0].is_open,
            codes=tuple(self._vectors[VECTOR].codes) if VECTOR in self._vectors else (),
            tables={field: table for own in self.sets.values() for field, table in own.tables().items()},
            picks=self._picked,
        )

    def bounds(self) -> Bounds:
        joined = {field: vector.declared_range() for field, vector in self._vectors.items()}
        for _, space, field in self.leaves:
            if isinstance(own := self.sets.get(field), BoxSetCodec):
                joined[field] = own.declared_range()
            elif field in self._images:
                joined[field] = channels_first(declared_range(space))
        return Bounds(select(joined, 0), select(joined, 1))

    def split(self, observation: Any) -> list[np.ndarray]:
        """Copies each leaf of one observation, or of a batch, since environments may reuse their arrays."""
        arrays = []
        for leaf in self.leaves:
            value = observation
            for key in leaf.path:
                value = value[key]
            arrays.append(self.sets[leaf.field].hold(value) if leaf.field in self.sets else np.array(value))
        return arrays

    def encode_each(self, split_observations: Sequence[list[np.ndarray]]) -> Observations:
        """Encodes a list of single observations, each as `split` returned it, into one batch."""
        return self.encode([np.array(leaf) for leaf in zip(*split_observations, strict=True)])

    def encode(self, batched_leaves: list[AnyArray], xp: ModuleType = np) -> Observations:
        """Encodes a batch of observations, given as one array for each leaf."""
        given: dict[str, list[AnyArray]] = {}
        encoded = {}
        for leaf, values in zip(self.leaves, batched_leaves, strict=True):
            given.setdefault(field := leaf.field, []).append(values)
            if field in self._images:
                if xp is np and values.dtype != leaf.space.dtype:
                    check_type(leaf, values, self._fields[field].dtype, self._rounding)
                encoded[field] = cast(xp, channels_first(values), self._fields[field].dtype)
        mask = self._mask and self._mask.encode([a.reshape((a.shape[0], -1)) for a in given[MASK]], xp)
        if MASK in self._fields:
            encoded[MASK] = mask
        for field, vector in self._vectors.items():
            encoded[field] = vector.encode(given[field], xp)
        for field, own in self.sets.items():
            encoded |= own.encode(given[field][0], mask, xp)
        return encoded

    def check_masks(self, observation: Observations, rows: np.ndarray | slice = slice(None)) -> None:
        """Raises `RunError` if an action mask in `rows` allows no action.

        Pass only rows that will be acted on, since an episode's last observation may allow nothing.
        """
        if MASK in observation:
            is_stuck = not observation[MASK][rows].any(axis=1).all()
        else:
            is_stuck = any(own.allows_nothing(observation[name][rows]) for name, own in self.sets.items())
        if is_stuck:
            raise RunError(
                f"An {MASK_KEY} allows no action although its episode goes on. "
                "Allow at least one, or end the episode."
            )

    def check_rounding(self) -> None:
        """Raises `UsageError` if the values so far show that their declared type hides their changes."""
        if self._rounding and self._rounding.finding:
            raise UsageError(
                f"The observation's {self._rounding.finding}, which the type that its space declares cannot "
                "tell apart. Declare the space with dtype=np.float64, or set algo.precise_observations=false "
                "if that number does not matter."
            )

    def _add_field(self, path: KeyPath, space: ArraySpace) -> str:
        if image := _image_field(space, self._reading.float_type(space)):
            self._images.add(field := self._next_field(path, "image", self._images))
            self._fields[field], self._parts[_name(path)] = image, Part(field, image.shape)
            return field
        field = CRITIC + VECTOR if self._reading.hides(path) else VECTOR
        vector = self._vectors.setdefault(field, Columns(self._rounding))
        shape = space.shape if space.shape and category_sizes(space) is None else (spaces.flatdim(space),)
        self._parts[_name(path)] = Part(field, tuple(map(int, shape)), vector.width)
        vector.add(Leaf(path, space, field))
        return field

    def _add_set(self, path: KeyPath, space: Space) -> None:
        self.leaves.append(leaf := Leaf(path, space, self._next_field(path, ITEMS, self.sets)))
        choices = None
        if leaf.name == self._reading.picks:
            self._picked, choices = leaf.field, self.actions.choices[0]
        kind = BoxSetCodec if isinstance(space, spaces.Box) else SetCodec
        self.sets[leaf.field] = kind(leaf, choices, self._reading.saturating, self._rounding)

    def _next_field(self, path: KeyPath, kind: str, taken: Collection[str]) -> str:
        """The critics' fields are numbered apart, so that the policy's keep their names without them."""
        stem = CRITIC + kind if self._reading.hides(path) else kind
        return f"{stem}{sum(name.startswith(stem) for name in taken)}"
