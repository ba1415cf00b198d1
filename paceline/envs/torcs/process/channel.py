"""Messages between a worker and its owner, over pipes that only the two of them hold.

A round trip costs a third less on pipes than on a socket pair, and there is one for every step.
"""

import os
import pickle
from typing import Any

_HEADER = 4


def send(pipe: int, message: object) -> None:
    payload = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    unsent = len(payload).to_bytes(_HEADER, "little") + payload
    while unsent:
        unsent = unsent[os.write(pipe, unsent) :]


def receive(pipe: int) -> Any:
    """The next message. Each side waits for the other's reply, so there is never a second one behind it."""
    data = os.read(pipe, 448)  # Enough for a usual step, and small enough for Python's fast allocator.
    size = _HEADER + int.from_bytes(data[:_HEADER], "little")
    while len(data) < size:
        more = os.read(pipe, size - len(data))
        if not more:
            raise EOFError
        data += more
    return pickle.loads(data[_HEADER:])
