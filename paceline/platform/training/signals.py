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


class StopRequest:
    """A context in which the stop signals are recorded, so that the run can stop at a safe point."""

    def __init__(self) -> None:
        self.signal_number: int | None = None
        self._previous: dict[int, Callable[[int, FrameType | None], object] | int | None] = {}
        self._received_at = math.inf
        self._is_overdue: Callable[[], bool] = lambda: False
        self._error: type[BaseException] = Interrupted
        self._terminals = [descriptor for descriptor in (1, 2) if os.isatty(descriptor)]
        self._ended, self._reminder = threading.Event(), threading.Thread(target=self._remind, daemon=True)

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
            numbers = signal.SIGINT, signal.SIGTERM, *([] if under_nohup else [signal.SIGHUP])
            self._previous = {number: signal.signal(number, self._handle) for number in numbers}
        self._reminder.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._reminder.join()
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    @property
    def seconds(self) -> float:
        """The time since the first signal, or 0 if none has come."""
        return max(0.0, time.monotonic() - self._received_at)

    @contextmanager
    def interrupting(
        self,
        allowed: Callable[[], bool] = lambda: True,
        grace: float = GRACE_SECONDS,
        error: type[BaseException] = Interrupted,
    ) -> Iterator[None]:
        """Raises `error` in a block that goes on for `grace` after a signal, once that is `allowed`."""
        self._error = error
        try:
            self._is_overdue = lambda: time.monotonic() - self._received_at >= grace and allowed()
            self._interrupt_if_overdue()
            yield
        finally:
            self._is_overdue = lambda: False

    def _interrupt_if_overdue(self) -> None:
        if self.signal_number and self._is_overdue():
            self._is_overdue = lambda: False
            raise self._error(self.signal_number)

    def _remind(self) -> None:
        while not self._ended.wait(GRACE_SECONDS / 8):
            if self._is_overdue():  # Only a signal gets into a blocked call.
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)

    def _handle(self, number: int, _: object) -> None:
        if number == signal.SIGHUP:  # Printing to a closed terminal would raise an error.
            for descriptor in self._terminals:
                if not os.isatty(descriptor):
                    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        if self.signal_number is None:
            self.signal_number, self._received_at = number, time.monotonic()
        elif number == signal.SIGINT:  # Process managers often send the other signals twice.
            raise Stopped(number)
        self._interrupt_if_overdue()
