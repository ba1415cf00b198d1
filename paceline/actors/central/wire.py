"""The messages between actors and policy servers, and the connections that carry them."""

import socket
import struct
from multiprocessing.connection import Connection
from typing import NamedTuple

import numpy as np

from paceline.core.data import Drawn, Observations
from paceline.core.protocols import Decision, PolicyState

STALL_SECONDS = 5


class ServerAddress(NamedTuple):
    """Where a policy server listens, and the key that each side must prove before any message is read."""

    host: str
    port: int
    key: bytes


class StepRequest(NamedTuple):
    """Asks for an action for each of some environments. The actor keeps the state, not the server."""

    observation: Observations
    state: PolicyState | None
    """The policy's state, or None if the actor has never had an answer."""
    first: np.ndarray
    ranks: np.ndarray


Request = StepRequest | Drawn
"""A request for actions, or for the first priorities of a batch. It travels with a ticket number."""
Reply = Decision | np.ndarray


def as_connection(link: socket.socket, *limited: int) -> Connection:
    """Takes a socket over. Each of the `limited` options, such as SO_SNDTIMEO, is set to `STALL_SECONDS`."""
    link.setblocking(True)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
    for option in limited:
        link.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", STALL_SECONDS, 0))
    return Connection(link.detach())
