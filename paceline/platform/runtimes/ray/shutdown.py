"""Ends the worker processes of an embedded Ray, which `ray.shutdown` does not wait for."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import psutil

GRACE_SECONDS = 5.0


@contextmanager
def ending_children_of(services: Iterable[psutil.Process]) -> Iterator[None]:
    """Waits after the block for the children of `services` to end, and kills those that do not.

    The children are listed beforehand, because they cannot be found once their parent has gone.
    """
    workers = []
    for service in services:
        with suppress(psutil.NoSuchProcess):
            workers += service.children()
    yield
    for worker in _wait_for(workers):
        with suppress(psutil.NoSuchProcess):
            worker.kill()
    _wait_for(workers)


def _wait_for(workers: list[psutil.Process]) -> list[psutil.Process]:
    """Returns the workers that are still running after `GRACE_SECONDS`."""
    deadline = time.monotonic() + GRACE_SECONDS
    while (workers := [worker for worker in workers if _runs(worker)]) and time.monotonic() < deadline:
        time.sleep(0.02)
    return workers


def _runs(worker: psutil.Process) -> bool:
    """Counts a zombie with no other threads as ended, because in a container nothing may ever reap it."""
    try:
        return worker.is_running() and (worker.status() != psutil.STATUS_ZOMBIE or worker.num_threads() > 1)
    except psutil.NoSuchProcess:
        return False
