"""The policy server, which answers the requests of many actors with one pass through the network."""

import os
import secrets
import socket
import threading
import time
from contextlib import suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge
from queue import Empty, SimpleQueue
from typing import NamedTuple

import numpy as np

from paceline.actors.central.wire import Reply, Request, ServerAddress, StepRequest, as_connection
from paceline.core.data import Weights, concatenate, select
from paceline.core.protocols import Explorer, Policy
from paceline.core.reports import Served


class _Waiting(NamedTuple):
    """A request that has arrived, and where its reply must go."""

    connection: Connection
    ticket: int
    request: Request
    arrived: float


class PolicyServer:
    """Listens for actors, and answers each with the newest weights that it has loaded.

    Each actor has a thread that reads its requests, so one that stalls in mid-message holds no other up.
    """

    def __init__(self, policy: Policy, rng: np.random.Generator, host: str, max_wait: float) -> None:
        self._policy, self._rng, self._max_wait = policy, rng, max_wait
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._listener = socket.create_server((host, 0), family=family, backlog=socket.SOMAXCONN)
        self.address = ServerAddress(host, self._listener.getsockname()[1], secrets.token_bytes(32))
        self._requests: SimpleQueue[_Waiting] = SimpleQueue()
        self._actors: set[Connection] = set()
        self._lock = threading.Lock()
        self._served, self._reported = Served(), time.monotonic()
        threading.Thread(target=self._accept, daemon=True).start()

    def load(self, weights: Weights) -> None:
        with self._lock:
            self._policy.load(weights)

    def take_report(self) -> Served:
        with self._lock:
            report, self._served = self._served, Served()
        report.seconds, self._reported = time.monotonic() - self._reported, time.monotonic()
        return report

    def answer_batch(self) -> None:
        """Waits for requests, and answers them."""
        batch = self._next_batch()
        with self._lock:
            started = time.monotonic()
            if steps := [(w, w.request) for w in batch if isinstance(w.request, StepRequest)]:
                replies = self._decide([request for _, request in steps])
                for (waiting, _), reply in zip(steps, replies, strict=True):
                    self._reply(waiting, reply)
            for waiting in batch:
                if not isinstance(waiting.request, StepRequest):
                    self._reply(waiting, self._policy.prioritize(waiting.request))
            self._served.busy_seconds += time.monotonic() - started

    def _next_batch(self) -> list[_Waiting]:
        """Returns the requests that have come once every actor has sent one, or the first is due."""
        batch = [self._requests.get()]
        due, heard = batch[0].arrived + self._max_wait, {batch[0].connection}
        with suppress(Empty):
            while True:
                patience = due - time.monotonic() if len(heard) < len(self._actors) else 0
                batch.append(self._requests.get(timeout=max(0, patience)))
                heard.add(batch[-1].connection)
        return batch

    def _decide(self, requests: list[StepRequest]) -> list[Reply]:
        sizes, start = [len(request.first) for request in requests], self._policy.initial_state
        observation, state, first, ranks = concatenate(
            [r._replace(state=start(len(r.first))) if r.state is None else r for r in requests]
        )
        assert state is not None
        decision = self._policy.decide(observation, state, first, Explorer(self._rng, ranks))
        self._served.batches += 1
        self._served.actions += len(first)
        return [select(decision, slice(end - n, end)) for n, end in zip(sizes, np.cumsum(sizes), strict=True)]

    def _reply(self, waiting: _Waiting, reply: Reply) -> None:
        try:
            waiting.connection.send((waiting.ticket, reply))
        except OSError:  # The actor is dead or frozen. Shutting the socket down ends its reader too.
            with suppress(OSError), socket.socket(fileno=os.dup(waiting.connection.fileno())) as link:
                link.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        while True:
            with suppress(ConnectionError):
                connection = as_connection(self._listener.accept()[0], socket.SO_SNDTIMEO)
                threading.Thread(target=self._read, args=(connection,), daemon=True).start()

    def _read(self, connection: Connection) -> None:
        # The connection closes with its last reference, so no reply can go to a socket that has been reused.
        with suppress(OSError, EOFError, AuthenticationError):
            deliver_challenge(connection, self.address.key)
            answer_challenge(connection, self.address.key)
            self._actors.add(connection)
            while True:
                ticket, request = connection.recv()
                self._requests.put(_Waiting(connection, ticket, request, time.monotonic()))
        self._actors.discard(connection)
