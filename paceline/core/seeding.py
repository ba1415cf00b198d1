"""Independent random streams from the run's one seed."""

import zlib

import numpy as np


def derive_seed(seed: int, *path: str | int) -> int:
    """A seed for the stream named by `path`. 31 bits, because some simulators take a C int."""
    key = tuple(zlib.crc32(part.encode()) if isinstance(part, str) else part for part in path)
    return int(np.random.SeedSequence(seed, spawn_key=key).generate_state(1)[0]) >> 1
