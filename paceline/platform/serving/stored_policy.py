"""The backend of `paceline serve`, which answers the calls that are waiting with one pass of a policy."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from starlette.exceptions import HTTPException

from paceline.actors.acting import Acting, ActingState
from paceline.actors.callers import step_callers
from paceline.core.protocols import Explorer
from paceline.platform.serving.app import OVERFLOW, OWN_NAMES
from paceline.platform.serving.calls import Call, Contract
from paceline.platform.serving.limits import Limits
from paceline.platform.serving.sessions import Sessions

MAX_BATCH = 256


@dataclass(frozen=True, eq=False)
class Offer:
    """One set of weights, ready to act."""

    acting: Acting
    contract: Contract
    origin: dict[str, Any]
    """Where the weights come from, as `/health` tells it."""
    blank: ActingState
    """The state with which an episode begins."""


@dataclass
class _Episode:
    """An episode keeps the weights that began it, because others could not read its memory."""

    offer: Offer
    state: ActingState
    is_waiting: bool = False


_Waiting = tuple[Call, _Episode, "asyncio.Future[Any]"]


class StoredPolicy:
    """The `Backend` that acts with its `offer`, which `follow` may replace while the server runs."""

    def __init__(self, limits: Limits, rng: np.random.Generator | None) -> None:
        """With `rng`, actions are sampled as in training."""
        self.limits, self._rng = limits, rng
        self.offer: Offer | None = None
        self.follow: Callable[[], Awaitable[None]] | None = None
        self._sessions = Sessions[_Episode](limits)
        self._waiting: defaultdict[Offer, list[_Waiting]] = defaultdict(list)

    @property
    def contract(self) -> Contract:
        return self._offered().contract

    @property
    def remembers(self) -> bool:
        return self._offered().blank.remembers

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        following = asyncio.ensure_future(self.follow() if self.follow else asyncio.sleep(0))
        try:
            yield
        finally:
            following.cancel()

    def health(self) -> dict[str, Any]:
        return self._offered().origin

    async def act(self, call: Call) -> Any:
        if call.ends:
            self._sessions.pop(call.session)
            return None
        offer, loop = self._offered(), asyncio.get_running_loop()
        episode = _Episode(offer, offer.blank)
        if self.remembers:
            self._sessions.take_lapsed()
            episode = self._sessions.get(call.session) or episode
            if episode.is_waiting:
                raise HTTPException(409, f"The session's call before has no answer yet. {OWN_NAMES}")
            self._sessions.hear(call.session, episode)
        # The loop first runs every request that has arrived, so a batch forms without any wait.
        if not self._waiting:
            loop.call_soon(self._answer_all)
        episode.is_waiting, answer = True, loop.create_future()
        self._waiting[episode.offer].append((call, episode, answer))
        try:
            return await answer
        finally:
            episode.is_waiting = False
            self._sessions.answered(call.session)

    def refused(self, session: str) -> None:
        """Keeps the session's memory, so that its caller can correct the call."""

    def abandon(self, session: str) -> None:
        self._sessions.pop(session)

    def _offered(self) -> Offer:
        if self.offer is None:
            raise HTTPException(503, "The run has no checkpoint yet.", {"Retry-After": "1"})
        return self.offer

    def _answer_all(self) -> None:
        groups, self._waiting = self._waiting, defaultdict(list)
        for offer, waiting in groups.items():
            for start in range(0, len(waiting), MAX_BATCH):
                self._answer(offer, [w for w in waiting[start : start + MAX_BATCH] if not w[2].done()])

    def _answer(self, offer: Offer, batch: list[_Waiting]) -> None:
        explorer = Explorer.mildest(self._rng, len(batch)) if self._rng else None
        steps = [(call.frame, call.reward, episode.state) for call, episode, _ in batch]
        try:
            stepped = step_callers(offer.acting, steps, explorer)
        except Exception as error:  # A user's network may raise for one observation alone.
            for waiting in batch:
                self._answer(offer, [waiting]) if len(batch) > 1 else waiting[2].set_exception(error)
            return
        actions, remembers = stepped.actions(offer.contract.codec.actions), self.remembers
        for i, (_, episode, answer) in enumerate(batch):
            if actions[i] is None:
                answer.set_exception(HTTPException(422, OVERFLOW))
                continue
            if remembers:
                episode.state = stepped.state_of(i)
            answer.set_result(actions[i])
