"""Translation between Gymnasium's spaces and the arrays that networks and buffers use."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from paceline.core.data import Observations
from paceline.core.errors import UsageError
from paceline.core.task import VECTOR, Field, Task

Path = tuple[Any, ...]
MIN_IMAGE_SIDE = 5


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


def _channels_first(images: np.ndarray) -> np.ndarray:
    if images.ndim == 3:
        return images[:, None]
    # Two equal neighbouring axes are the picture's sides. Failing that, channels are the shorter end.
    first, middle, last = images.shape[1:]
    channels_last = first == middle or (middle != last and last <= first)
    return images.transpose(0, 3, 1, 2) if channels_last else images


def _image_field(space: Any) -> Field | None:
    if not isinstance(space, spaces.Box):
        return None
    is_bytes = space.dtype in (np.uint8, np.bool_)
    if len(space.shape) != 3 and not (len(space.shape) == 2 and is_bytes):
        return None
    shape = _channels_first(space.low[None]).shape[1:]
    if min(shape[1:]) < MIN_IMAGE_SIDE:
        return None
    return Field(shape, "uint8", 1 / max(1, int(space.high.max()))) if is_bytes else Field(shape, "float32")


def _flatten(space: Any, values: np.ndarray) -> np.ndarray:
    values = values.reshape(len(values), -1)
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return values
    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
    one_hot = np.zeros((len(values), sizes.sum()), np.float32)
    np.put_along_axis(one_hot, values - np.ravel(space.start) + np.cumsum(sizes) - sizes, 1, axis=1)
    return one_hot


class Codec:
    """Images each become a channels-first field; all else joins one vector, with categories one-hot."""

    def __init__(self, observation_space: Space, action_space: Space) -> None:
        self._action_space = _checked_actions(action_space)
        self._leaves = list(_leaves(observation_space))
        self._images: dict[int, str] = {}
        self._fields: dict[str, Field] = {}
        width = 0
        for i, (_, space) in enumerate(self._leaves):
            if image := _image_field(space):
                self._images[i] = f"image{len(self._images)}"
                self._fields[self._images[i]] = image
            else:
                width += spaces.flatdim(space)
        if width:
            self._fields[VECTOR] = Field((width,), "float32")

    def task(self, frame_stack: int) -> Task:
        space = self._action_space
        return Task(self._fields, spaces.flatdim(space), isinstance(space, spaces.Discrete), frame_stack)

    def split(self, observation: Any) -> list[np.ndarray]:
        """A copy of each leaf of one observation, or of a batch: environments may reuse their arrays."""
        leaves = []
        for path, _ in self._leaves:
            leaf = observation
            for key in path:
                leaf = leaf[key]
            leaves.append(np.array(leaf))
        return leaves

    def encode_each(self, split_observations: Sequence[list[np.ndarray]]) -> Observations:
        return self.encode([np.array(leaf) for leaf in zip(*split_observations, strict=True)])

    def encode(self, batched_leaves: list[np.ndarray]) -> Observations:
        encoded, vector = {}, []
        for i, ((_, space), values) in enumerate(zip(self._leaves, batched_leaves, strict=True)):
            if name := self._images.get(i):
                encoded[name] = np.ascontiguousarray(_channels_first(values), self._fields[name].dtype)
            else:
                vector.append(_flatten(space, values))
        if vector:
            encoded[VECTOR] = np.concatenate(vector, axis=1, dtype=np.float32)
        return encoded

    def decode(self, actions: np.ndarray) -> np.ndarray:
        """Legal actions for the environment, from indices or from values in [-1, 1]."""
        space = self._action_space
        if isinstance(space, spaces.Discrete):
            return actions + space.start
        unit = (actions.reshape(len(actions), *space.shape) + 1) / 2
        scaled = (space.low + unit * (space.high - space.low)).astype(space.dtype)
        return np.minimum(np.maximum(scaled, space.low), space.high)


def _checked_actions(space: Space) -> spaces.Discrete | spaces.Box:
    if isinstance(space, spaces.Discrete):
        return space
    if not isinstance(space, spaces.Box) or not np.issubdtype(space.dtype, np.floating):
        raise UsageError(
            f"The action space {space} is not supported. Wrap the environment so that it takes Discrete "
            "actions (for rainbow or a3c) or a bounded Box of floats (for td3 or a3c)."
        )
    with np.errstate(over="ignore"):  # the largest float often stands in for infinity
        bounded = np.isfinite(space.high - space.low).all()
    if not bounded:
        raise UsageError(
            f"The action space {space} has infinite bounds, so actions and noise cannot be scaled to it. "
            "Give it finite bounds, for example with gymnasium.wrappers.TransformAction."
        )
    return space
