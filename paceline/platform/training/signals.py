"""Handles Ctrl-C, SIGTERM and SIGHUP. Each asks the run to save, and a second Ctrl-C stops it at once."""

import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Self

from paceline.core.errors import Interrupted, Stopped

GRACE_SECONDS = 2.0


def stop_signals() -> list[signal.Signals]:
    """Returns the signals that ask a command to stop. SIGHUP is not one if `nohup` has had it ignored."""
    hangup = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
    return [signal.SIGINT, signal.SIGTERM, *hangup]


class StopRequest:
    """A context in which the stop signals are recorded, so that the run can stop at a safe point."""

    def __init__(self) -> None:
        self.signal_number: int | None = None
        self._previous: dict[int, Callable[[int, FrameType | None], object] | int | None] = {}
        self._received_at = math.inf
        self._may_interrupt: Callable[[], bool] = lambda: False
        self._terminals = [descriptor for descriptor in (1, 2) if os.isatty(descriptor)]

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._previous = {number: signal.signal(number, self._handle) for number in stop_signals()}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    @property
    def seconds(self) -> float:
        """The time since the first signal, or 0 if none has come."""
        return max(0.0, time.monotonic() - self._received_at)

    @contextmanager
    def interrupting(self, allowed: Callable[[], bool]) -> Iterator[None]:
        """Raises `Interrupted` in a block that goes on too long after a signal, once that is `allowed`."""
        ended, thread = threading.Event(), threading.get_ident()

        def remind() -> None:
            while not ended.wait(GRACE_SECONDS / 8):
                if self.seconds > GRACE_SECONDS and allowed():
                    signal.pthread_kill(thread, signal.SIGTERM)  # Only a signal gets into a blocked call.

        reminder = threading.Thread(target=remind, daemon=True)
        self._may_interrupt = allowed
        reminder.start()
        try:
            yield
        finally:
            self._may_interrupt = lambda: False
            ended.set()
            reminder.join()

    def _handle(self, number: int, _: object) -> None:
        if number == signal.SIGHUP:  # Printing to a closed terminal would raise an error.
            for descriptor in self._terminals:
                if not os.isatty(descriptor):
                    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        if self.signal_number is None:
            self.signal_number, self._received_at = number, time.monotonic()
        elif number == signal.SIGINT:  # Process managers often send the other signals twice.
            raise Stopped(number)
        elif self.seconds > GRACE_SECONDS and self._may_interrupt():
            self._may_interrupt = lambda: False
            raise Interrupted(self.signal_number)
