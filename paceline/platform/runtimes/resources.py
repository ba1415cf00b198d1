"""Tunes a process's compute threads and its memory allocator."""

import ctypes
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

# An idle thread spins this often before it sleeps. That takes about 0.1 ms, which spans the gap between
# kernels. With OpenMP's default of 300,000, threads that share a core waste each other's time by spinning.
SPIN_COUNT = 5000


@contextmanager
def short_spin_waits() -> Iterator[None]:
    """Sets `SPIN_COUNT` for the block, unless the user has chosen how OpenMP's threads wait.

    The block must hold torch's first import, which is when GNU OpenMP reads its settings.
    """
    unset = {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"}.isdisjoint(os.environ)
    if unset:
        os.environ["GOMP_SPINCOUNT"] = str(SPIN_COUNT)
    try:
        yield
    finally:
        if unset:
            del os.environ["GOMP_SPINCOUNT"]


def limit_threads(count: int) -> Callable[[], None]:
    """Sets torch's number of threads. Returns a function that undoes this, for use in a user's process."""
    with short_spin_waits():
        import torch

    def apply(threads: int, flush: bool) -> None:
        torch.set_num_threads(threads)
        # Adam's moments for unused units decay into denormals, which x86 multiplies a hundred times slower.
        torch.set_flush_denormal(flush)

    undo = partial(apply, torch.get_num_threads(), flush=False)
    apply(count, flush=True)
    return undo


def keep_freed_memory() -> None:
    """Makes glibc keep large freed blocks, or each update would fault its tensors' pages in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # These option numbers come from malloc.h.
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)
        ctypes.CDLL(None).mallopt(trim_threshold, 512 << 20)
