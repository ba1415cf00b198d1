"""Ctrl-C and SIGTERM: the first asks the run to save and stop, a second Ctrl-C does not wait."""

import signal
import threading
from typing import Any, Self

from paceline.core.errors import Stopped


class StopRequest:
    def __init__(self) -> None:
        self.signal_number: int | None = None
        self._previous: dict[int, Any] = {}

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
        # Supervisors often send SIGTERM twice, to the process and to its group.
        if self.signal_number is not None and number == signal.SIGINT:
            raise Stopped(number)
        self.signal_number = self.signal_number or number
