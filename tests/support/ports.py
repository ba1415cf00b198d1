"""Ports for servers that tests start as other programs."""

import os
import socket
from contextlib import suppress

# Linux lends ports from 32,768 up to any socket, which could take one before its server has started.
# So each of pytest's workers has a range of its own below that.
_FIRST = 20_000 + 100 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_unused = iter(range(_FIRST, _FIRST + 100))


def free_port():
    for port in _unused:
        with suppress(OSError), socket.create_server(("", port)):
            return port
    raise RuntimeError(f"The hundred ports from {_FIRST} are used up. Give each worker a wider range.")
