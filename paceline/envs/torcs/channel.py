"""Messages between a worker and its owner, over a socket pair that only the two of them hold."""

import pickle
import socket
from typing import Any

_HEADER = 4


def send(connection: socket.socket, message: object) -> None:
    payload = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    connection.sendall(len(payload).to_bytes(_HEADER, "little") + payload, socket.MSG_NOSIGNAL)


def receive(connection: socket.socket) -> Any:
    """The next message. Each side waits for the other's reply, so there is never a second one behind it."""
    data = connection.recv(16384)
    while len(data) < _HEADER or len(data) < _HEADER + int.from_bytes(data[:_HEADER], "little"):
        more = connection.recv(1 << 20)
        if not more:
            raise EOFError
        data += more
    return pickle.loads(data[_HEADER:])
