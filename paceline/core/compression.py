"""Lossless compression of frames with Zstandard.

Consecutive frames of one environment are nearly alike, so they are compressed together as a block. A
compressed frame is one `COMPRESSED` element, which refers to its block and gives its position there. Arrays
of such elements are indexed, stacked and joined like any others. A block is freed with the last element that
refers to it, and pickle sends it once however many do.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import zstandard

from paceline.core.data import Drawn, Observations, Rollout, State, observation_names
from paceline.core.task import Field, Task

COMPRESSED = np.dtype([("block", object), ("position", np.uint8)])
LEVEL = 1  # On Atari frames, higher levels save under 6% more.
REPLAY_BLOCK_FRAMES = 8  # A sample decodes whole blocks, so longer ones would slow the learner.
ROLLOUT_BLOCK_FRAMES = 128
MIN_FRAME_BYTES = 1024  # Decoding a smaller frame costs more than sending it.

Steps = TypeVar("Steps", bound=Drawn | Rollout[np.ndarray])


def compressible_fields(task: Task) -> tuple[str, ...]:
    """Returns the names of the observation fields whose frames are large enough to be worth compressing."""
    return tuple(name for name, field in task.fields.items() if field.nbytes >= MIN_FRAME_BYTES)


def is_compressed(frames: np.ndarray) -> bool:
    return frames.dtype == COMPRESSED


def compress(frames: np.ndarray, series: np.ndarray, block_frames: int = REPLAY_BLOCK_FRAMES) -> np.ndarray:
    """Compresses frames [N, ...] to elements [N, 1]. Only frames with equal `series` [N] share a block."""
    compressor, compressed = zstandard.ZstdCompressor(LEVEL), np.empty((len(frames), 1), COMPRESSED)
    for label in np.unique(series):
        members = np.flatnonzero(series == label)
        for start in range(0, len(members), block_frames):
            index = members[start : start + block_frames]
            # Copying frees the room that the compressor reserved for the worst case.
            block = bytes(memoryview(compressor.compress(frames[index].data)))
            for position, row in enumerate(index.tolist()):
                compressed[row, 0] = block, position
    return compressed


def decompress(stacks: Sequence[np.ndarray], field: Field) -> list[np.ndarray]:
    """Decodes arrays of elements [..., S] to stacked frames [..., S * C, H, W], each block only once."""
    outputs = [np.empty((stack.size, field.nbytes), np.uint8) for stack in stacks]
    destinations: dict[bytes, list[tuple[int, np.ndarray]]] = defaultdict(list)
    for stack, output in zip(stacks, outputs, strict=True):
        for (block, position), row in zip(stack.ravel().tolist(), output, strict=True):
            destinations[block].append((position, row))
    decompressor = zstandard.ZstdDecompressor()
    for block, rows in destinations.items():
        frames = np.frombuffer(decompressor.decompress(block), np.uint8).reshape(-1, field.nbytes)
        for position, row in rows:
            row[:] = frames[position]
    channels, *sides = field.shape
    return [
        output.view(field.dtype).reshape(*stack.shape[:-1], stack.shape[-1] * channels, *sides)
        for stack, output in zip(stacks, outputs, strict=True)
    ]


def compress_rollout(rollout: Rollout[np.ndarray], task: Task, names: Sequence[str]) -> Rollout[np.ndarray]:
    """Compresses the named fields. A frame that later stacks repeat costs little, as they share its block."""
    observation, following = dict(rollout.observation), dict(rollout.next_observation)
    for name in names:
        both = np.concatenate([observation[name], following[name]], axis=2)
        shape = (*rollout.episode_step.shape, 2 * task.frame_stack)
        frames, env = both.reshape(-1, *task.fields[name].shape), np.indices(shape)[1].ravel()
        compressed = compress(frames, env, ROLLOUT_BLOCK_FRAMES).reshape(shape)
        observation[name], following[name] = np.split(compressed, 2, axis=2)
    return rollout._replace(observation=observation, next_observation=following)


def decompress_steps(steps: Steps, task: Task) -> Steps:
    """Decodes whichever observations of a batch or a rollout are compressed."""
    sides: dict[str, Any] = {side: dict(getattr(steps, side)) for side in observation_names(steps)}
    for name, stack in steps.observation.items():
        if is_compressed(stack):
            stacks = decompress([side[name] for side in sides.values()], task.fields[name])
            for side, frames in zip(sides.values(), stacks, strict=True):
                side[name] = frames
    return type(steps)(**steps._asdict() | sides)


def to_state(frames: Observations) -> State:
    """Puts frames, compressed or not, into plain arrays that a checkpoint can hold."""
    return {name: _flatten(array) if is_compressed(array) else array for name, array in frames.items()}


def from_state(state: State) -> Observations:
    return {name: _unflatten(**saved) if isinstance(saved, dict) else saved for name, saved in state.items()}


def _flatten(compressed: np.ndarray) -> State:
    numbers: dict[bytes, int] = {}
    block = [numbers.setdefault(data, len(numbers)) for data in compressed["block"].ravel()]
    return {
        "zstd": np.frombuffer(b"".join(numbers), np.uint8),
        "edges": np.cumsum([0, *map(len, numbers)]),
        "block": np.array(block, np.int64),
        "position": compressed["position"].ravel(),
    }


def _unflatten(zstd: np.ndarray, edges: np.ndarray, block: np.ndarray, position: np.ndarray) -> np.ndarray:
    blocks = np.array([part.tobytes() for part in np.split(zstd, edges[1:-1])], object)
    compressed = np.empty((len(block), 1), COMPRESSED)
    compressed["block"][:, 0], compressed["position"][:, 0] = blocks[block], position
    return compressed
