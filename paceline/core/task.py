"""What networks and buffers need to know about an environment."""

import math
from dataclasses import dataclass

import numpy as np

VECTOR = "vector"
"""The observation field that holds everything that is not an image, as one float32 vector."""


@dataclass(frozen=True)
class Field:
    """One frame of one part of the observation. Images are (channels, height, width)."""

    shape: tuple[int, ...]
    dtype: str
    scale: float = 1.0
    """Multiplies stored values on their way into a network, so that pixels can stay uint8."""

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


@dataclass(frozen=True)
class Task:
    """Observations and actions in the form Paceline uses: discrete from 0, continuous in [-1, 1]."""

    fields: dict[str, Field]
    actions: int
    """The number of choices if discrete, else of dimensions."""
    discrete: bool
    frame_stack: int = 1

    def stacked_shape(self, name: str) -> tuple[int, ...]:
        """The shape a network sees: frames joined along the first axis, oldest first."""
        first, *rest = self.fields[name].shape
        return (first * self.frame_stack, *rest)

    @property
    def images(self) -> list[str]:
        return [name for name in self.fields if name != VECTOR]

    @property
    def frame_bytes(self) -> int:
        return sum(field.nbytes for field in self.fields.values())

    @property
    def has_screen(self) -> bool:
        """Whether an image is large enough for strided convolutions (Atari) or is a small grid (MinAtar)."""
        return any(is_screen(self.fields[name].shape) for name in self.images)


def is_screen(shape: tuple[int, ...]) -> bool:
    return min(shape[1:]) >= 36  # the smallest input that the DQN convolutions accept
