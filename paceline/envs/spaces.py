"""Translation between Gymnasium's spaces and the arrays that networks and buffers use."""

from collections import defaultdict
from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from paceline.core.data import Observations, select
from paceline.core.errors import RunError, UsageError
from paceline.core.task import CRITIC, MASK, VECTOR, Field, Part, Task, is_for_critics, is_image
from paceline.envs.actions import MAX_INTEGER_CHOICES, ActionCodec
from paceline.envs.array_ops import AnyArray, cast, join_columns
from paceline.envs.mask_codec import MaskCodec
from paceline.envs.masks import MASK_KEY, mask_size
from paceline.envs.nested_spaces import ArraySpace, KeyPath, category_sizes, leaves, path_name, pick
from paceline.envs.rounding import RoundingWatch

MIN_IMAGE_SIDE = 5
LARGEST_EXACT = 2**24  # Float32 holds every integer up to this one.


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

    def leaves_out(self, path: KeyPath) -> bool:
        return _is_within(path, self.leave_out)

    def hides(self, path: KeyPath) -> bool:
        return _is_within(path, self.critic_only)

    def without_critic(self) -> "Reading":
        """Returns the reading of only what a policy sees. Its fields keep their names and their layout."""
        return self._replace(leave_out=self.leave_out + self.critic_only, critic_only=())

    def float_type(self, space: Space) -> str:
        if not (self.precise and isinstance(space, spaces.Box) and space.dtype.itemsize >= 4):
            return "float32"
        if space.dtype.kind == "f":
            return "float32" if space.dtype == np.float32 else "float64"
        largest = np.abs(np.array([space.low, space.high], float)).max(initial=0)
        return "float64" if largest > LARGEST_EXACT else "float32"


DEFAULT_READING = Reading()


class Leaf(NamedTuple):
    """One array of the environment's observation, and the field that it goes to."""

    path: KeyPath
    space: ArraySpace
    field: str

    @property
    def name(self) -> str:
        return _name(self.path)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.space.shape or ()


class Bounds(NamedTuple):
    """The lowest and highest values that the observation space declares for one encoded frame."""

    low: Observations
    high: Observations


def _name(path: KeyPath) -> str:
    return path_name(path, "observation")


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


def _image_field(space: Space, float_type: str) -> Field | None:
    """Returns the field that stores this space as an image, or None if the space is not an image."""
    if not isinstance(space, spaces.Box):
        return None
    is_bytes = space.dtype in (np.uint8, np.bool_)
    if len(space.shape) != 3 and not (len(space.shape) == 2 and is_bytes):
        return None
    shape = channels_first(space.low[None]).shape[1:]
    if min(shape[1:]) < MIN_IMAGE_SIDE:
        return None
    return Field(shape, "uint8", 1 / max(1, int(space.high.max()))) if is_bytes else Field(shape, float_type)


class Codec:
    """Encodes an environment's observations as arrays for the networks, and decodes actions with `actions`.

    Each image becomes a channels-first field. Everything else joins one vector, with categories one-hot.
    The parts that only critics see have images and a vector of their own.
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
        self._reading = reading
        self._mask: MaskCodec | None = None
        self._rounding = RoundingWatch()
        self._fields: dict[str, Field] = {}
        self._parts: dict[str, Part] = {}
        self._codes: list[tuple[int, int]] = []
        self._one_hot: dict[KeyPath, tuple[np.ndarray, np.ndarray]] = {}
        """For each column of a one-hot code, the element that it looks at and the value that sets it."""
        self._vectors: dict[str, Field] = {}
        for path, space in leaves(observation_space):
            if reading.leaves_out(path):
                continue
            if reading.masks and path[:1] == (MASK_KEY,):
                self._mask = self._mask or MaskCodec(pick(observation_space, path[:1]), self.actions)
                self._fields[MASK] = Field((self._mask.size,), "uint8")
                self.leaves += [Leaf(path, space, MASK)] if isinstance(space, ArraySpace) else []
            elif isinstance(space, ArraySpace):
                self.leaves.append(Leaf(path, space, self._add_field(path, space)))
            else:
                self.unread[_name(path)] = space
        self._fields |= {name: vector for name, vector in self._vectors.items() if vector.shape[0]}
        self.lacks_mask = reading.masks and not (self._mask or reading.leaves_out((MASK_KEY,)))
        """Whether the actions could have a mask, and would keep to it, but the observation holds none."""
        self.lacks_mask &= mask_size(action_space) > 0
        if all(is_for_critics(part.field) for part in self._parts.values()):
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
            codes=tuple(self._codes),
            unbounded=actions.parts[0].is_open,
        )

    def bounds(self) -> Bounds:
        parts = defaultdict[str, list[np.ndarray]](list)
        for _, space, field in self.leaves:
            if isinstance(space, spaces.Box):
                both = np.array([space.low, space.high], float)
            else:
                both = np.tile([[-np.inf], [np.inf]], spaces.flatdim(space))
            parts[field].append(channels_first(both) if is_image(field) else both.reshape(2, -1))
        joined = {field: np.concatenate(arrays, axis=1) for field, arrays in parts.items()}
        return Bounds(select(joined, 0), select(joined, 1))

    def split(self, observation: Any) -> list[np.ndarray]:
        """Copies each leaf of one observation, or of a batch, since environments may reuse their arrays."""
        arrays = []
        for leaf in self.leaves:
            value = observation
            for key in leaf.path:
                value = value[key]
            arrays.append(np.array(value))
        return arrays

    def encode_each(self, split_observations: Sequence[list[np.ndarray]]) -> Observations:
        """Encodes a list of single observations, each as `split` returned it, into one batch."""
        return self.encode([np.array(leaf) for leaf in zip(*split_observations, strict=True)])

    def encode(self, batched_leaves: list[AnyArray], xp: ModuleType = np) -> Observations:
        """Encodes a batch of observations, given as one array for each leaf."""
        encoded, vectors, mask = {}, defaultdict[str, list[AnyArray]](list), []
        for leaf, values in zip(self.leaves, batched_leaves, strict=True):
            path, space, field = leaf
            if xp is np and values.dtype != space.dtype:
                self._check_type(leaf, values)
            if is_image(field):
                encoded[field] = cast(xp, channels_first(values), self._fields[field].dtype)
                continue
            values = values.reshape((values.shape[0], -1))
            if field == MASK:
                mask.append(values)
                continue
            if path in self._one_hot:
                element, category = map(xp.asarray, self._one_hot[path])
                values = cast(xp, values, np.int64)[:, element] == category
            vectors[field].append(cast(xp, values, self._vectors[field].dtype))
        if self._mask:
            encoded[MASK] = self._mask.encode(mask, xp)
        return encoded | {field: join_columns(xp, columns) for field, columns in vectors.items()}

    def check_masks(self, observation: Observations, rows: np.ndarray | slice = slice(None)) -> None:
        """Raises `RunError` if an action mask in `rows` allows no action.

        Pass only rows that will be acted on, since an episode's last observation may allow nothing.
        """
        if MASK in observation and not observation[MASK][rows].any(axis=1).all():
            raise RunError(
                f"An {MASK_KEY} allows no action although its episode goes on. "
                "Allow at least one, or end the episode."
            )

    def check_rounding(self) -> None:
        """Raises `UsageError` if the values so far show that their declared type hides their changes."""
        if self._rounding.finding:
            raise UsageError(
                f"The observation's {self._rounding.finding}, which the type that its space declares cannot "
                "tell apart. Declare the space with dtype=np.float64, or set algo.precise_observations=false "
                "if that number does not matter."
            )

    def _add_field(self, path: KeyPath, space: ArraySpace) -> str:
        float_type, prefix = self._reading.float_type(space), CRITIC if self._reading.hides(path) else ""
        if image := _image_field(space, float_type):
            field = f"{prefix}image{sum(name.startswith(f'{prefix}image') for name in self._fields)}"
            self._fields[field], self._parts[_name(path)] = image, Part(field, image.shape)
            return field
        size, sizes = int(spaces.flatdim(space)), category_sizes(space)
        shape = space.shape if space.shape and sizes is None else (size,)
        field = prefix + VECTOR
        vector = self._vectors.get(field, Field((0,), "float32"))
        self._parts[_name(path)] = Part(field, tuple(map(int, shape)), start := vector.shape[0])
        if sizes is not None:
            assert isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
            categories = [first + np.arange(n) for first, n in zip(np.ravel(space.start), sizes, strict=True)]
            self._one_hot[path] = np.arange(len(sizes)).repeat(sizes), np.concatenate(categories)
        if field == VECTOR and not isinstance(space, spaces.Box):
            self._codes.append((start, size))
        self._vectors[field] = Field((start + size,), np.result_type(vector.dtype, float_type).name)
        return field

    def _check_type(self, leaf: Leaf, values: np.ndarray) -> None:
        """Refuses values of another type than the declared one, if storing them would change them."""
        stored = np.int64 if leaf.path in self._one_hot else self._fields[leaf.field].dtype
        if self._reading.precise and stored == "float32" and values.dtype.itemsize > 4:
            self._rounding.watch(leaf.name, values)
        if leaf.field == MASK or stored in ("float32", "float64"):
            return
        with np.errstate(invalid="ignore"):
            if np.array_equal(values.astype(stored), values):
                return
        raise UsageError(
            f"The space of '{leaf.name}' declares {leaf.space.dtype}, but its values are {values.dtype}, "
            f"from {values.min():g} to {values.max():g}, which that type cannot hold. "
            "Correct the space or the values."
        )
