"""Coordinates a sweep's jobs, which may be other processes on its machine, through files."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from paceline.core.errors import Stopped
from paceline.platform.training.signals import StopRequest

WATCH_SECONDS = 0.1


@dataclass(frozen=True)
class JobLocks:
    """A lock for each job name, and a file that tells all jobs to stop, in the sweep's temporary folder."""

    folder: Path

    @property
    def called_off(self) -> bool:
        """Whether the sweep has been told to stop."""
        return (self.folder / "stop").exists()

    @contextmanager
    def take(self, name: str) -> Iterator[None]:
        """Holds a job's lock, after waiting for any other job of that name.

        If the sweep is stopped meanwhile, the job's process gets SIGTERM.
        """
        finished = threading.Event()

        def watch() -> None:
            while not finished.wait(WATCH_SECONDS):
                if self.called_off:
                    return os.kill(os.getpid(), signal.SIGTERM)

        with FileLock(self.folder / f"{name}.turn"):
            if self.called_off:
                raise Stopped(signal.SIGTERM)
            threading.Thread(target=watch, daemon=True).start()
            try:
                yield
            finally:
                finished.set()

    @contextmanager
    def passing_on_signals(self) -> Iterator[None]:
        """Makes a signal that stops a run stop the sweep's jobs, and waits for them to save.

        Ending the sweep at once would kill its jobs. A second Ctrl-C does not wait.
        """
        with StopRequest() as stop:
            try:
                # Unlike other exceptions, this one gets out of `ray.get`.
                with stop.interrupting(grace=0, error=KeyboardInterrupt):
                    yield
            except KeyboardInterrupt:
                self._call_off()
                raise Stopped(stop.signal_number or signal.SIGINT) from None

    def _call_off(self) -> None:
        """Tells the jobs to stop, and waits until each has released its lock."""
        (self.folder / "stop").touch()
        for path in self.folder.glob("*.turn"):
            with FileLock(path):
                pass
