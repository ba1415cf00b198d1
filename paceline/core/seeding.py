"""Derives independent random streams from the run's one seed."""

import zlib
from typing import NamedTuple

import numpy as np


def derive_seed(seed: int, *path: str | int) -> int:
    """Returns the seed of the stream that `path` names. It has 31 bits, as some simulators take a C int."""
    key = tuple(zlib.crc32(part.encode()) if isinstance(part, str) else part for part in path)
    return int(np.random.SeedSequence(seed, spawn_key=key).generate_state(1)[0]) >> 1


class Seeds(NamedTuple):
    """The seeds of one command's workers. Each resume gives them new streams."""

    run_seed: int
    resumes: int

    def derive(self, *path: str | int) -> int:
        return derive_seed(self.run_seed, self.resumes, *path)
