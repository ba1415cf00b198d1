"""Handles Ctrl-C and SIGTERM. The first signal asks the run to save, and a second Ctrl-C stops it at once."""

import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import Self

from paceline.core.errors import Stopped


class StopRequest:
    """A context in which SIGINT and SIGTERM are recorded, so that the run can stop at a safe point."""

    def __init__(self) -> None:
        self.signal_number: int | None = None
        self._previous: dict[int, Callable[[int, FrameType | None], object] | int | None] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._previous = {
                number: signal.signal(number, self._handle) for number in (signal.SIGINT, signal.SIGTERM)
            }
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _handle(self, number: int, _: object) -> None:
        # Process managers often send SIGTERM twice, to the process and to its group.
        if self.signal_number is not None and number == signal.SIGINT:
            raise Stopped(number)
        self.signal_number = self.signal_number or number
