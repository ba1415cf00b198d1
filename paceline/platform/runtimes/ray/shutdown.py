"""Ends the processes of an embedded Ray, which ignore SIGTERM and which `ray.shutdown` does not await."""

import subprocess
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from unittest import mock

import psutil

GRACE_SECONDS = 2.0


@contextmanager
def ending(services: Collection[psutil.Process]) -> Iterator[None]:
    """Waits after the block for the children of `services` to end, and kills those that do not.

    The children are listed beforehand, because they cannot be found once their parent has gone.
    """
    workers = []
    for service in services:
        with suppress(psutil.NoSuchProcess):
            workers += service.children(recursive=True)
    ours, terminate = {service.pid for service in services}, subprocess.Popen.terminate

    def end(process: "subprocess.Popen[bytes]") -> None:
        """Spares the second that Ray would wait for each of its services to obey SIGTERM."""
        process.kill() if process.pid in ours else terminate(process)

    with mock.patch.object(subprocess.Popen, "terminate", end):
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
