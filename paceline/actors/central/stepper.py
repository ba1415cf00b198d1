"""Steps one half of an actor's environments while a policy server chooses the other half's actions."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from paceline.actors.central.client import PolicyClient
from paceline.actors.central.wire import StepRequest
from paceline.actors.stepper import Stepper
from paceline.actors.stream import StepStream
from paceline.core.data import Rollout, concatenate
from paceline.core.protocols import Decision, PolicyState


@dataclass
class _Half:
    stream: StepStream
    ranks: np.ndarray
    state: PolicyState | None = None
    ticket: int | None = None


class OverlappingStepper(Stepper):
    """The `Stepper` whose policy runs on a server. Its streams take turns, and their rows are joined."""

    def __init__(self, streams: Sequence[StepStream], client: PolicyClient, ranks: np.ndarray) -> None:
        self.streams, self._client = streams, client
        edges = np.cumsum([stream.size for stream in streams])[:-1]
        self._halves = [_Half(*pair) for pair in zip(streams, np.split(ranks, edges), strict=True)]
        self._row: list[Rollout[np.ndarray]] = []

    @property
    def under_way(self) -> bool:
        return any(half.ticket is not None for half in self._halves)

    def step(self, seconds: float, last: bool) -> Rollout[np.ndarray] | None:
        deadline, waiting = time.monotonic() + seconds, self._halves[len(self._row) :]
        tickets = [self._ask(half) if half.ticket is None else half.ticket for half in waiting]
        for half, ticket in zip(waiting, tickets, strict=True):
            decision = self._client.receive(ticket, deadline - time.monotonic())
            if not isinstance(decision, Decision):
                return None
            half.state, half.ticket = half.stream.moves.unless_waiting(half.state, decision.state), None
            self._row.append(half.stream.step(decision.action, decision.extras))
            if not last:
                self._ask(half)
        parts, self._row = self._row, []
        return concatenate(parts)

    def end_rollout(self) -> None:
        for half in self._halves:
            if half.ticket is not None:
                self._client.cancel(half.ticket)
            half.ticket = None

    def _ask(self, half: _Half) -> int:
        request = StepRequest(half.stream.observation, half.state, half.stream.first, half.ranks)
        half.ticket = self._client.submit(request)
        return half.ticket
