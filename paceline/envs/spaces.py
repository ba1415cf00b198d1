"""Translation between Gymnasium's spaces and the arrays that networks and buffers use."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from paceline.core.data import Observations
from paceline.core.errors import RunError, UsageError
from paceline.core.task import MASK, VECTOR, Field, Part, Task

Path = tuple[Any, ...]
MIN_IMAGE_SIDE = 5
MASK_KEY = "action_mask"


class Leaf(NamedTuple):
    """One array of the environment's observation, and the field that it goes to."""

    path: Path
    space: Any
    field: str

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path)) or "observation"


def _leaves(space: Space, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        for key, part in parts:
            yield from _leaves(part, (*path, key))
    elif isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        yield path, space
    else:
        raise UsageError(
            f"Observations of type {type(space).__name__} are not supported. Wrap the environment so that it "
            "gives Box, Discrete, MultiDiscrete or MultiBinary ones, or a Tuple or Dict of them."
        )


def channels_first(images: Any) -> Any:
    """A batch, as an array or a tensor."""
    if images.ndim == 3:
        return images[:, None]
    # Two equal neighbouring axes are the picture's sides. Failing that, channels are the shorter end.
    first, middle, last = images.shape[1:]
    channels_last = first == middle or (middle != last and last <= first)
    return images.swapaxes(2, 3).swapaxes(1, 2) if channels_last else images


def _image_field(space: Any) -> Field | None:
    if not isinstance(space, spaces.Box):
        return None
    is_bytes = space.dtype in (np.uint8, np.bool_)
    if len(space.shape) != 3 and not (len(space.shape) == 2 and is_bytes):
        return None
    shape = channels_first(space.low[None]).shape[1:]
    if min(shape[1:]) < MIN_IMAGE_SIDE:
        return None
    return Field(shape, "uint8", 1 / max(1, int(space.high.max()))) if is_bytes else Field(shape, "float32")


def category_sizes(space: Any) -> np.ndarray | None:
    """None unless the space holds categories."""
    if isinstance(space, spaces.Discrete):
        return np.ravel(space.n)
    return np.ravel(space.nvec) if isinstance(space, spaces.MultiDiscrete) else None


def _flatten(space: Any, values: np.ndarray) -> np.ndarray:
    values, sizes = values.reshape(len(values), -1), category_sizes(space)
    if sizes is None:
        return values
    one_hot = np.zeros((len(values), sizes.sum()), np.float32)
    np.put_along_axis(one_hot, values - np.ravel(space.start) + np.cumsum(sizes) - sizes, 1, axis=1)
    return one_hot


class Codec:
    """Images each become a channels-first field; all else joins one vector, with categories one-hot."""

    def __init__(self, observation_space: Space, action_space: Space) -> None:
        self.action_space = _checked_actions(action_space)
        self.leaves: list[Leaf] = []
        self._choices = category_sizes(action_space)
        self._fields: dict[str, Field] = {}
        self._parts: dict[str, Part] = {}
        width = 0
        for path, space in _leaves(observation_space):
            if path == (MASK_KEY,):
                self._fields[MASK], leaf = self._mask_field(space), Leaf(path, space, MASK)
            elif image := _image_field(space):
                leaf = Leaf(path, space, f"image{len(self._fields.keys() - {MASK})}")
                self._fields[leaf.field], self._parts[leaf.name] = image, Part(leaf.field, image.shape)
            else:
                leaf, size = Leaf(path, space, VECTOR), int(spaces.flatdim(space))
                shape = space.shape if space.shape and category_sizes(space) is None else (size,)
                self._parts[leaf.name] = Part(VECTOR, tuple(map(int, shape)), width)
                width += size
            self.leaves.append(leaf)
        if width:
            self._fields[VECTOR] = Field((width,), "float32")
        if not self._parts:
            raise UsageError("The observation holds nothing to learn from. Add an array to its space.")

    def task(self, frame_stack: int) -> Task:
        space = self.action_space
        branches = tuple(space.nvec.ravel().tolist()) if isinstance(space, spaces.MultiDiscrete) else ()
        discrete = self._choices is not None
        return Task(self._fields, int(spaces.flatdim(space)), discrete, frame_stack, branches, self._parts)

    def split(self, observation: Any) -> list[np.ndarray]:
        """A copy of each leaf of one observation, or of a batch: environments may reuse their arrays."""
        arrays = []
        for leaf in self.leaves:
            value = observation
            for key in leaf.path:
                value = value[key]
            arrays.append(np.array(value))
        return arrays

    def encode_each(self, split_observations: Sequence[list[np.ndarray]]) -> Observations:
        return self.encode([np.array(leaf) for leaf in zip(*split_observations, strict=True)])

    def encode(self, batched_leaves: list[np.ndarray]) -> Observations:
        encoded, vector = {}, []
        for (_, space, field), values in zip(self.leaves, batched_leaves, strict=True):
            if field == VECTOR:
                vector.append(_flatten(space, values))
            elif field == MASK:
                encoded[MASK] = (values.reshape(len(values), -1) > 0).astype(np.uint8)
            else:
                encoded[field] = np.ascontiguousarray(channels_first(values), self._fields[field].dtype)
        if vector:
            encoded[VECTOR] = np.concatenate(vector, axis=1, dtype=np.float32)
        return encoded

    def check_masks(self, observation: Observations, rows: Any = slice(None)) -> None:
        """Before acting on these `rows`. An episode's last observation may well allow nothing."""
        if MASK in observation and self._choices is not None:
            starts = np.cumsum(self._choices) - self._choices
            if not np.maximum.reduceat(observation[MASK][rows], starts, axis=1).all():
                raise RunError(
                    f"An {MASK_KEY} allows no action although its episode goes on. "
                    "Allow at least one, or end the episode."
                )

    def decode(self, actions: np.ndarray) -> np.ndarray:
        """Legal actions for the environment, from indices or from values in [-1, 1]."""
        space = self.action_space
        actions = actions.reshape(len(actions), *space.shape)
        if self._choices is not None:
            return (actions + space.start).astype(space.dtype)
        scaled = (space.low + (actions + 1) / 2 * (space.high - space.low)).astype(space.dtype)
        return np.minimum(np.maximum(scaled, space.low), space.high)

    def _mask_field(self, space: Any) -> Field:
        if self._choices is None:
            raise UsageError(f"An {MASK_KEY} needs Discrete or MultiDiscrete actions. Remove or rename it.")
        size = int(self._choices.sum())
        if np.prod(space.shape) != size:
            raise UsageError(
                f"The {MASK_KEY} is {space}, and there are {size} choices. Make it MultiBinary({size})."
            )
        return Field((size,), "uint8")


def _checked_actions(space: Space) -> Any:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return space
    if not isinstance(space, spaces.Box) or not np.issubdtype(space.dtype, np.floating):
        raise UsageError(
            f"The action space {space} is not supported. Wrap the environment so that it takes Discrete "
            "or MultiDiscrete actions, or a bounded Box of floats."
        )
    with np.errstate(over="ignore"):  # the largest float often stands in for infinity
        bounded = np.isfinite(space.high - space.low).all()
    if not bounded:
        raise UsageError(
            f"The action space {space} has infinite bounds, so actions and noise cannot be scaled to it. "
            "Give it finite bounds, for example with gymnasium.wrappers.TransformAction."
        )
    return space
