"""How many threads a process computes with, and how they and its allocator behave."""

import ctypes
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

# How long a thread spins before it sleeps: about 0.1 ms, which spans the gap between kernels. With OpenMP's
# own 300,000, threads that share a core spin away the time that each is waiting for the other to use.
SPINS = 5000


@contextmanager
def brief_spins() -> Iterator[None]:
    """Around torch's first import, when GNU OpenMP reads its settings. A user's own choice stands."""
    ours = {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"}.isdisjoint(os.environ)
    if ours:
        os.environ["GOMP_SPINCOUNT"] = str(SPINS)
    try:
        yield
    finally:
        if ours:
            del os.environ["GOMP_SPINCOUNT"]


def limit_threads(count: int) -> Callable[[], None]:
    """Returns what undoes it, for when the process is a user's own."""
    with brief_spins():
        import torch

    def apply(threads: int, flush: bool) -> None:
        torch.set_num_threads(threads)
        # Adam's moments for unused units decay into denormals, which x86 multiplies a hundred times slower.
        torch.set_flush_denormal(flush)

    undo = partial(apply, torch.get_num_threads(), flush=False)
    apply(count, flush=True)
    return undo


def keep_freed_memory() -> None:
    """glibc hands large blocks back at once, so each update would fault its tensors' pages in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)
        ctypes.CDLL(None).mallopt(trim_threshold, 512 << 20)
