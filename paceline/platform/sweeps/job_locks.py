"""How a sweep's jobs, which may be other processes on its machine, take turns and are told to stop."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from paceline.core.errors import Stopped

WATCH_SECONDS = 0.1


@dataclass(frozen=True)
class JobLocks:
    folder: Path

    @property
    def called_off(self) -> bool:
        return (self.folder / "stop").exists()

    @contextmanager
    def take(self, name: str) -> Iterator[None]:
        """In a job. Waits for any other of that name, and gets SIGTERM if the sweep is stopped."""
        finished = threading.Event()

        def watch() -> None:
            while not finished.wait(WATCH_SECONDS):
                if self.called_off:
                    return os.kill(os.getpid(), signal.SIGTERM)

        with FileLock(self.folder / f"{name}.lock"):
            if self.called_off:
                raise Stopped(signal.SIGTERM)
            threading.Thread(target=watch, daemon=True).start()
            try:
                yield
            finally:
                finished.set()

    @contextmanager
    def passing_on_signals(self) -> Iterator[None]:
        """In the sweep, whose end would kill its jobs: they save first. A second Ctrl-C does not wait."""
        received: int = signal.SIGINT

        def interrupt(number: int, _: object) -> None:
            nonlocal received
            received = number
            raise KeyboardInterrupt  # which, unlike an exception of ours, gets out of `ray.get`

        # SIGINT too, as a single run does: a script's background jobs start with it ignored.
        previous = {number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        except KeyboardInterrupt:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)  # supervisors often send it twice
            self._call_off()
            raise Stopped(received) from None
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def _call_off(self) -> None:
        (self.folder / "stop").touch()
        for path in self.folder.glob("*.lock"):
            with FileLock(path):
                pass
