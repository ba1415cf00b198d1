"""The ring in which a shard keeps its frames, compressed or as they came. A set is a block of its rows."""

import numpy as np

from paceline.core.compression import COMPRESSED, compress, decompress, is_compressed
from paceline.core.data import Observations, select, stack_frames
from paceline.core.task import Task

BLOCK_OVERHEAD = 48  # These bytes are Python's header on a bytes object, plus the allocator's own.


class FrameRing:
    """Holds frames by their running number. Writing frame n overwrites frame n - `capacity`."""

    def __init__(self, task: Task, capacity: int, compressed: tuple[str, ...], byte_limit: float) -> None:
        """The blocks of the `compressed` fields and of varying sets may take `byte_limit` bytes together."""
        self.capacity = capacity
        self._fields = task.fields
        self._compressed, self._varying = compressed, task.varying
        self._byte_limit = byte_limit
        self._rings = {
            name: np.zeros((capacity, 1), COMPRESSED)
            if name in compressed
            else np.zeros((capacity, *field.shape), field.dtype)
            for name, field in task.fields.items()
        }
        # A block is charged to the newest frame that refers to it, since that frame is the last to leave.
        self._charges = np.zeros(capacity if compressed or self._varying else 0, np.int64)
        self.compressed_bytes = 0

    @property
    def over_limit(self) -> bool:
        return self.compressed_bytes > self._byte_limit

    def write(self, numbers: np.ndarray, frames: Observations) -> None:
        """Stores frames under `numbers`, which must ascend.

        Frames are compressed or decoded to match the ring, as those of an older checkpoint may need to be.
        """
        slots, charges = numbers % self.capacity, np.zeros(len(numbers), np.int64)
        for name, ring in self._rings.items():
            ring[slots] = stored = self._convert(name, frames[name])
            if name in self._compressed:
                newest = {id(block): (row, len(block)) for row, block in enumerate(stored["block"][:, 0])}
                for row, size in newest.values():
                    charges[row] += size + BLOCK_OVERHEAD
            elif name in self._varying:
                charges += np.fromiter(map(len, stored[:, 0]), np.int64) + BLOCK_OVERHEAD
        if len(self._charges):
            self._charge(slots, charges)

    def release(self, numbers: np.ndarray) -> None:
        """Frees the blocks of these frames, which must be the oldest."""
        slots = numbers % self.capacity
        for name in self._compressed:
            self._rings[name][slots] = (0, 0)
        for name in self._varying:
            self._rings[name][slots] = b""
        self._charge(slots, np.zeros(len(slots), np.int64))

    def read(self, numbers: np.ndarray) -> Observations:
        return select(self._rings, numbers % self.capacity)

    def stack(self, numbers: np.ndarray) -> Observations:
        """Rebuilds observations from the numbers [N, S] of their frames, without decoding any."""
        return stack_frames(self._rings, numbers % self.capacity)

    def _charge(self, slots: np.ndarray, charges: np.ndarray) -> None:
        self.compressed_bytes += int(charges.sum() - self._charges[slots].sum())
        self._charges[slots] = charges

    def _convert(self, name: str, frames: np.ndarray) -> np.ndarray:
        if is_compressed(frames) == (name in self._compressed):
            return frames
        if is_compressed(frames):
            return decompress([frames], self._fields[name])[0]
        return compress(frames, series=np.zeros(len(frames)))


def ring_bytes(task: Task, capacity: int, compressed: tuple[str, ...]) -> int:
    """Returns the memory that a full ring takes, apart from its blocks."""
    sizes = [COMPRESSED.itemsize if name in compressed else f.nbytes for name, f in task.fields.items()]
    return capacity * (sum(sizes) + 8 * bool(compressed or task.varying))
