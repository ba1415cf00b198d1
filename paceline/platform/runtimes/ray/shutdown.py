"""`ray.shutdown` ends an embedded Ray's services, but does not wait for the workers that they started."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import psutil

GRACE_SECONDS = 5.0


@contextmanager
def ending_children_of(services: Iterable[psutil.Process]) -> Iterator[None]:
    """They are listed first, because nothing leads to them once their parent has gone."""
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
    """Returns those that still run after the grace."""
    deadline = time.monotonic() + GRACE_SECONDS
    while (workers := [worker for worker in workers if _runs(worker)]) and time.monotonic() < deadline:
        time.sleep(0.02)
    return workers


def _runs(worker: psutil.Process) -> bool:
    """A zombie has ended, once its other threads have: in a container, nothing may ever reap it."""
    try:
        return worker.is_running() and (worker.status() != psutil.STATUS_ZOMBIE or worker.num_threads() > 1)
    except psutil.NoSuchProcess:
        return False
