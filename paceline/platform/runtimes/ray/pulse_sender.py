"""Lets the driver see that a worker's environments make progress, while a long call keeps it silent."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from paceline.core.pulse import PULSE
from paceline.platform.runtimes.ray.internals import write_pulse

LONG_CALL_SECONDS = 1.0


class PulseSender:
    """A thread that publishes the process's pulse during long calls, and costs nothing during short ones."""

    def __init__(self) -> None:
        self._began = math.inf
        threading.Thread(target=self._keep_sending, name="pulse", daemon=True).start()

    @contextmanager
    def sending(self) -> Iterator[None]:
        self._began = time.monotonic()
        try:
            yield
        finally:
            self._began = math.inf

    def _keep_sending(self) -> None:
        sent = None
        while True:
            time.sleep(LONG_CALL_SECONDS / 2)
            beats = PULSE.beats if time.monotonic() - self._began > LONG_CALL_SECONDS else None
            if beats != sent:
                write_pulse(sent := beats)
