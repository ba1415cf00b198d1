"""The messages of the Simulated Car Racing protocol: `(name value ...)` groups in UDP datagrams."""

import math
import re
from collections.abc import Mapping, Sequence

IDENTIFIED, RESTART, SHUTDOWN = b"***identified***", b"***restart***", b"***shutdown***"
MAX_DATAGRAM = 65535

_GROUP = re.compile(rb"\(\s*([A-Za-z]+)\s([^()]*)\)")
_LARGEST = 1e30  # A larger number would overflow a float32 once scaled.

Message = dict[str, list[float]]


def parse(datagram: bytes) -> Message:
    """Returns the well-formed groups in any bytes. A group with anything but ordinary numbers is dropped."""
    message = {}
    for name, words in _GROUP.findall(datagram):
        try:
            values = [float(word) for word in words.split()]
        except ValueError:
            continue
        if values and all(math.fabs(value) < _LARGEST for value in values):
            message[name.decode()] = values
    return message


def encode(message: Mapping[str, Sequence[float]]) -> bytes:
    groups = (f"({name} {' '.join(f'{value:.7g}' for value in values)})" for name, values in message.items())
    return "".join(groups).encode()
