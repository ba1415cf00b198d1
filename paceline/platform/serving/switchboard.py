"""The backend of `env=remote`, which gives each episode to an actor or to an evaluation."""

import asyncio
import os
import socket
import traceback
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from time import monotonic
from typing import Any

from starlette.exceptions import HTTPException

from paceline.actors.remote.wire import Evaluating, Left, TrainingEnded, Turn
from paceline.core.reports import CUT_EPISODES, Episode, Notice
from paceline.envs.statistics import TOTALS_KEY, Totals, statistics_in
from paceline.envs.totals import added_to, costs_in
from paceline.platform.serving.app import OVERFLOW, OWN_NAMES
from paceline.platform.serving.calls import Call
from paceline.platform.serving.gateway import DESERTED, GatewaySettings
from paceline.platform.serving.limits import Limits
from paceline.platform.serving.links import Link, accept_links
from paceline.platform.serving.sessions import Sessions

SWEEP_SECONDS = 0.1
BETWEEN_EPISODES_SECONDS = 0.2
NAMES_REMEMBERED = 10_000


@dataclass(eq=False)
class _Episode:
    """One session's episode, or as much of it as one worker gets."""

    session: str
    is_whole: bool
    """Whether it was seen to begin. Otherwise its return would mislead, and is not logged."""
    may_evaluate: bool
    steps_before: int = 0
    """The steps of the simulator's episode that earlier stretches of it took."""
    link: Link | None = None
    number: int = 0
    waiting: "tuple[Turn, asyncio.Future[Any]] | None" = None
    score: float = 0.0
    length: int = 0
    totals: Totals = field(default_factory=lambda: Totals({}))

    def result(self, info: dict[str, Any]) -> Episode:
        return Episode(self.score, self.length, statistics_in(info | {TOTALS_KEY: self.totals}).numbers)


class Switchboard:
    """The `Backend` of a run's gateway. A call waits for as long as no worker can answer it."""

    remembers = True

    def __init__(
        self,
        settings: GatewaySettings,
        for_workers: socket.socket,
        key: bytes,
        tell: Callable[[Notice], None],
    ) -> None:
        remote = settings.remote
        self.contract, self.limits = settings.contract, Limits(remote.sessions, remote.idle_seconds)
        self.loop: Future[asyncio.AbstractEventLoop] = Future()
        self._settings, self._for_workers, self._key, self._tell = settings, for_workers, key, tell
        self._sessions = Sessions[_Episode](self.limits)
        self._links: dict[Link, dict[int, _Episode]] = {}
        self._evaluation: Link | None = None
        self._numbers, self._episodes_wanted = count(), 0
        self._ended_well: dict[str, bool] = {}
        """For the latest sessions, whether their episode came to its end, so that a call begins another."""
        self._warned: set[str] = set()
        self._last_call: float | None = None
        self._is_training, self._longest_ended = True, 0
        self._closed: tuple[int, str] | None = None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async def work() -> None:
            try:
                await asyncio.gather(accept_links(self._for_workers, self._key, self._use), self._sweep())
            except Exception:  # The run notices a gateway that has died, and would wait for a broken one.
                traceback.print_exc()
                os._exit(1)

        job = asyncio.create_task(work())
        self.loop.set_result(asyncio.get_running_loop())
        yield
        job.cancel()

    @property
    def expects_calls(self) -> bool:
        return bool(self._sessions) or monotonic() - (self._last_call or 0) < BETWEEN_EPISODES_SECONDS

    def health(self) -> dict[str, Any]:
        if self._closed or not self._actors():
            raise HTTPException(*self._closed or (503, "No actor is ready yet. A call waits until one is."))
        return {"sessions": [len(self._links[link]) for link in self._actors()]}

    async def act(self, call: Call) -> Any:
        self._last_call = monotonic()
        if self._closed:
            self._sessions.pop(call.session)
            raise HTTPException(*self._closed)
        episode = self._continued(call)
        if call.ends:
            self._forget(call.session, ended_well=True)
            return None
        if episode is None:
            is_whole = call.reward is None or self._ended_well.get(call.session, call.reward == 0)
            episode = _Episode(call.session, is_whole, is_whole)
        self._sessions.hear(call.session, episode)
        answer = asyncio.get_running_loop().create_future()
        episode.waiting = self._turn(call), answer
        self._pass_on(episode)
        return await answer

    def abandon(self, session: str) -> None:
        if episode := self._sessions.get(session):
            self._leave(episode)

    refused = abandon  # The simulator may go on with an action of its own, which would pass for ours.

    def end_training(self) -> None:
        self._is_training, self._last_call = False, self._last_call or monotonic()
        for link in self._links:
            link.send(TrainingEnded())

    def close(self, status: int, reason: str) -> None:
        self._closed = self._closed or (status, reason)
        for episode in self._sessions:
            if episode.waiting:
                self._leave(episode, HTTPException(*self._closed))

    def _continued(self, call: Call) -> _Episode | None:
        """Counts the step that a call reports, and returns the episode that its action is for, if any."""
        if (episode := self._sessions.get(call.session)) is None:
            return None
        if episode.waiting or call.reward is None:
            self._warn(
                "restart",
                "a session called without a reward or before it had its answer, so it was taken to have "
                "restarted. Every call but an episode's first needs a reward, and each simulator a session",
            )
            self._leave(episode)
            return None
        episode.score, episode.length = episode.score + call.reward, episode.length + 1
        episode.totals = added_to(episode.totals, self._settings.totals, call.info)
        is_evaluated = episode.link is not None and isinstance(episode.link.greeting, Evaluating)
        age = episode.steps_before + episode.length
        self._longest_ended = max(self._longest_ended, age * call.ends)
        # Of an episode that seems never to end, an evaluation can have only a stretch.
        lends_stretch = self._episodes_wanted > 0 and age > 2 * self._longest_ended
        is_cut = episode.length >= self._settings.eval_max_steps and (is_evaluated or lends_stretch)
        if not (call.ends or is_cut):
            return episode
        result = episode.result(call.info) if episode.is_whole or (is_evaluated and not call.ends) else None
        if result and is_evaluated and not call.ends:
            result.stats[CUT_EPISODES] = 1
        self._end(
            episode,
            self._turn(call)._replace(episode=episode.number, truncated=not call.terminated, result=result),
        )
        return _Episode(call.session, False, lends_stretch, age)

    def _turn(self, call: Call) -> Turn:
        return Turn(0, call.frame, call.reward, costs_in(call.info, self._settings.costs), call.terminated)

    def _pass_on(self, episode: _Episode) -> None:
        """Sends an episode's waiting call to its worker, which is chosen now if it has none."""
        if episode.link is None:
            if episode.may_evaluate and self._episodes_wanted and not episode.length:
                episode.link, self._episodes_wanted = self._evaluation, self._episodes_wanted - 1
            else:
                episode.link = min(self._actors(), key=lambda link: len(self._links[link]), default=None)
            if episode.link is None:
                return
            episode.number = next(self._numbers)
            self._links[episode.link][episode.number] = episode
        assert episode.waiting
        episode.link.send(episode.waiting[0]._replace(episode=episode.number))

    def _actors(self) -> list[Link]:
        return [link for link in self._links if not isinstance(link.greeting, Evaluating)]

    def _end(self, episode: _Episode, last: Turn | Left) -> None:
        if link := episode.link:
            del self._links[link][episode.number]
            link.send(last)
            self._episodes_wanted += link is self._evaluation and last.result is None

    def _leave(self, episode: _Episode, refusal: HTTPException | None = None) -> None:
        """Ends an episode as truncated at its last known step. An evaluation takes another in its place."""
        is_logged = episode.is_whole and episode.length and episode.link in self._actors()
        self._end(episode, Left(episode.number, episode.result({}) if is_logged else None))
        self._forget(episode.session, ended_well=False)
        if episode.waiting and not episode.waiting[1].done():
            overtaken = HTTPException(409, f"Another call of this session has come meanwhile. {OWN_NAMES}")
            episode.waiting[1].set_exception(refusal or overtaken)

    def _forget(self, session: str, ended_well: bool) -> None:
        self._sessions.pop(session)
        self._ended_well.pop(session, None)
        self._ended_well[session] = ended_well
        if len(self._ended_well) > NAMES_REMEMBERED:
            del self._ended_well[next(iter(self._ended_well))]

    async def _use(self, link: Link) -> None:
        """Takes a worker's answers for as long as it is there."""
        greeting = link.greeting
        for earlier in list(self._links):  # A worker on a machine that has died never hangs up.
            if type(earlier.greeting) is type(greeting) and (
                earlier is self._evaluation or earlier.greeting == greeting
            ):
                self._drop(earlier)
        episodes = self._links.setdefault(link, {})
        if isinstance(greeting, Evaluating):
            self._evaluation, self._episodes_wanted = link, greeting.episodes
        if not self._is_training:
            link.send(TrainingEnded())
        self._pass_on_stranded()
        async for answers in link.answers():
            self._last_call = monotonic()
            for number, action in answers:
                if (episode := episodes.get(number)) and action is None:
                    self._leave(episode, HTTPException(422, OVERFLOW))
                elif episode and episode.waiting:
                    (_, answer), episode.waiting = episode.waiting, None
                    self._sessions.answered(episode.session)
                    if not answer.done():
                        answer.set_result(action)
        self._drop(link)

    def _drop(self, link: Link) -> None:
        """Lets other actors go on with a worker's episodes, each as if it began at its present step."""
        link.close()
        episodes = self._links.pop(link, {})
        for episode in episodes.values():
            episode.link = None
            episode.is_whole &= link is not self._evaluation or not episode.length
        episodes.clear()
        if link is self._evaluation:
            self._evaluation, self._episodes_wanted = None, 0
        self._pass_on_stranded()

    def _pass_on_stranded(self) -> None:
        for episode in self._sessions:
            if episode.waiting and episode.link is None:
                self._pass_on(episode)

    async def _sweep(self) -> None:
        idle = self.limits.idle_seconds
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            for episode in self._sessions.take_lapsed():
                self._leave(episode)
                self._warn("silence", f"a session's episode was cut after env.kwargs.idle_seconds={idle:g}")
            patience = self._settings.remote.patience if self._is_training else idle
            silence = monotonic() - (self._last_call or monotonic())
            if patience and silence > patience and not any(episode.waiting for episode in self._sessions):
                self._warn(
                    DESERTED,
                    f"no simulator has called for {patience:g} s, so the run ends without its last "
                    "evaluations. Add run.resume=true to go on",
                )

    def _warn(self, topic: str, text: str) -> None:
        if topic not in self._warned and not self._closed:
            self._warned.add(topic)
            with suppress(OSError):
                self._tell(Notice(f"{text}.", warning=topic))
