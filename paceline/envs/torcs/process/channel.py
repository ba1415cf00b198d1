"""Messages between a simulator process and its owner, over pipes that only the two of them hold.

A round trip costs a third less on pipes than on a socket pair, and there is one for every step.
"""

import os
import pickle
from typing import Any

_HEADER_BYTES = 4


def send(pipe: int, message: object) -> None:
    payload = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    unsent = len(payload).to_bytes(_HEADER_BYTES, "little") + payload
    while unsent:
        unsent = unsent[os.write(pipe, unsent) :]


def receive(pipe: int) -> Any:
    """Returns the next message. Each side waits for the other's reply, so no second one can be queued."""
    data = os.read(pipe, 448)  # This size holds a usual step, and still suits Python's fast allocator.
    size = _HEADER_BYTES + int.from_bytes(data[:_HEADER_BYTES], "little")
    while len(data) < size:
        more = os.read(pipe, size - len(data))
        if not more:
            raise EOFError
        data += more
    return pickle.loads(data[_HEADER_BYTES:])
