"""An actor's stand-in for the policy that a server runs."""

import math
import socket
import time
from itertools import count
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge

import numpy as np

from paceline.actors.central.wire import STALL_SECONDS, Reply, Request, ServerAddress, as_connection
from paceline.core.data import Drawn

MAX_PAUSE_SECONDS = 0.2


class PolicyClient:
    """Sends requests to a policy server. Those that it leaves unanswered go to the next server too."""

    def __init__(self) -> None:
        self._address: ServerAddress | None = None
        self._connection: Connection | None = None
        self._tickets = count()
        self._unanswered: dict[int, Request] = {}
        self._replies: dict[int, Reply] = {}

    def use(self, address: ServerAddress | None) -> None:
        """Turns to this server from now on. None means that all servers are down."""
        if address != self._address:
            self._address = address
            self._disconnect()

    def submit(self, request: Request) -> int:
        """Returns the ticket with which to `receive` the reply."""
        ticket = next(self._tickets)
        self._unanswered[ticket] = request
        try:
            if self._connection:
                self._connection.send((ticket, request))
        except OSError:
            self._disconnect()
        return ticket

    def receive(self, ticket: int, seconds: float = math.inf) -> Reply | None:
        """Returns None if `seconds` pass first. The ticket then stays valid."""
        deadline = time.monotonic() + seconds
        while ticket not in self._replies:
            self._listen(min(MAX_PAUSE_SECONDS, max(0.0, deadline - time.monotonic())))
            if time.monotonic() >= deadline:
                break
        return self._replies.pop(ticket, None)

    def cancel(self, ticket: int) -> None:
        self._unanswered.pop(ticket, None)
        self._replies.pop(ticket, None)

    def prioritize(self, batch: Drawn) -> np.ndarray:
        """Returns NaN, which stands for the highest priority so far, if no server answers soon."""
        ticket = self.submit(batch)
        reply = self.receive(ticket, STALL_SECONDS if self._connection else 0)
        self.cancel(ticket)
        return reply if isinstance(reply, np.ndarray) else np.full(len(batch.reward), np.nan)

    def _listen(self, seconds: float) -> None:
        try:
            connection = self._connection or self._connect()
            if connection.poll(seconds):
                ticket, reply = connection.recv()
                if self._unanswered.pop(ticket, None) is not None:
                    self._replies[ticket] = reply
        except (OSError, EOFError, AuthenticationError):  # The driver will name another server.
            self._disconnect()
            time.sleep(seconds)

    def _connect(self) -> Connection:
        if self._address is None:
            raise ConnectionError
        host, port, key = self._address
        link = socket.create_connection((host, port), STALL_SECONDS)
        self._connection = connection = as_connection(link, socket.SO_SNDTIMEO, socket.SO_RCVTIMEO)
        answer_challenge(connection, key)
        deliver_challenge(connection, key)
        for message in self._unanswered.items():
            connection.send(message)
        return connection

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None
