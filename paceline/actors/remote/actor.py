"""The actor of `env=remote`, which answers simulators and makes chunks of the steps that they report."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

import numpy as np

from paceline.actors.acting import Acting
from paceline.actors.callers import Stepped
from paceline.actors.central.wire import ServerAddress
from paceline.actors.remote.answerer import Answerer
from paceline.actors.remote.tapes import DealtColumns, KeptColumns, Row, as_rollout, no_transition
from paceline.actors.remote.wire import Training, Turn
from paceline.actors.rollout import make_chunk
from paceline.actors.rollout_writer import RolloutWriter
from paceline.actors.turns import Move
from paceline.core.data import Chunk, Observations, Rollout, Weights
from paceline.core.protocols import Explorer, Writer
from paceline.core.reports import Collected
from paceline.envs.actions import ActionCodec

WAIT_SECONDS = 0.05  # A grant that finds no chunk passes on this soon, as another actor may have one.
LEAD = 0.25
"""The share of a chunk by which the simulators may go on while the learner wants no more."""


@dataclass
class _Episode:
    """An episode's tape, its action whose outcome is not known yet, and its latest transition."""

    tape: int
    move: Move | None = None
    row: Row | None = None


class CalledActor(Answerer):
    """Offers a runtime what `RolloutActor` does. A grant lets it deliver, and answering needs none."""

    mid_rollout = False

    def __init__(
        self,
        index: int,
        sender: str,
        gateway: ServerAddress,
        acting: Acting,
        actions: ActionCodec,
        make_writer: Callable[[], Writer],
        shape: tuple[int, int],
        rng: np.random.Generator,
        clip_rewards: bool,
    ) -> None:
        """`shape` is the length and the width of a rollout."""
        super().__init__(acting, actions)
        self.version: int | None = None
        self._index, self._sender, self._gateway = index, sender, gateway
        self._rng, self._ranks, self._clip_rewards = rng, np.linspace(0, 1, shape[1]), clip_rewards
        self._make_writer, self._writers = make_writer, [make_writer()]
        self._tapes = (DealtColumns if isinstance(self._writers[0], RolloutWriter) else KeptColumns)(*shape)
        self._episodes: dict[int, _Episode] = {}
        self._chunk_steps, self._steps_since_chunk = math.prod(shape), 0
        self._wanted_until = 0.0

    def wants(self, version: int) -> bool:
        return version != self.version

    def load(self, weights: Weights) -> None:
        with self._changed:
            self._acting.policy.load(weights)
        if self.version is None:
            self._connect(self._gateway, Training(self._index))
        self.version = weights.version

    def collect(self, seconds: float = math.inf, pace: float = math.inf) -> tuple[Chunk | None, Collected]:
        """Returns a chunk if one is ready within a moment. It bears the version of the newest weights."""
        assert self.version is not None, "load weights before collecting"
        report = Collected(self._index, self.version)
        with self._changed:
            self._wanted_until = time.monotonic() + 4 * WAIT_SECONDS
            self._changed.notify_all()
            is_ready = self._wait_until_ready(min(seconds, WAIT_SECONDS))
            report.busy_seconds, self._busy_seconds = self._busy_seconds, 0.0
            if not is_ready:
                return None, report
            number, columns = self._tapes.take()
            report.episodes, self._results = self._results, []
            self._wanted_until = self._steps_since_chunk = 0
            self._changed.notify_all()
        self._writers += [self._make_writer() for _ in range(len(self._writers), number + 1)]
        rollout, sender = as_rollout(columns, self._tapes.length), f"{self._sender}-{number}"
        return make_chunk(rollout, self._writers[number], sender, report, self._clip_rewards), report

    def _is_ready(self) -> bool:
        return self._tapes.is_ready

    def _may_answer(self) -> bool:
        """Holds the simulators back when the rate limiter would hold an ordinary actor back."""
        if not self._is_training:
            return True
        if self._tapes.rows >= (1 + LEAD) * self._chunk_steps and self._tapes.is_ready:
            return False
        is_fresh = self._steps_since_chunk < LEAD * self._chunk_steps or time.monotonic() < self._wanted_until
        return is_fresh or isinstance(self._tapes, KeptColumns)  # Replay does not mind older weights.

    def _begin(self, episode: int) -> None:
        super()._begin(episode)
        taken = {other.tape for other in self._episodes.values()}
        self._episodes[episode] = _Episode(next(tape for tape in count() if tape not in taken))

    def _explorer(self, turns: list[Turn]) -> Explorer:
        tapes = [self._episodes[turn.episode].tape for turn in turns]
        return Explorer(self._rng, self._ranks.take(tapes, mode="wrap"))

    def _took(self, turns: list[Turn], stepped: Stepped, usable: list[bool]) -> None:
        action, extras, _ = stepped.decision
        for i, turn in enumerate(turns if self._is_training else ()):
            episode, seen, steps = self._episodes[turn.episode], _row(stepped.seen, i), 0
            if (move := episode.move) and (usable[i] or turn.terminated):
                reward = np.array([turn.reward, *turn.costs] if turn.costs else turn.reward)
                outcome = reward, seen, np.array(turn.terminated), np.array(turn.truncated)
                episode.row = Rollout(move.observation, move.action, move.extras, *outcome, move.episode_step)
                self._tapes.add(episode.tape, episode.row)
                self._steps_since_chunk += 1
                steps = int(move.episode_step) + 1
            episode.move = Move(seen, action[i, ...], _row(extras, i), np.array(steps))

    def _forget(self, episode: int) -> None:
        """Ends an episode that is left unfinished with a row that is no transition, as a dropped step is."""
        super()._forget(episode)
        ended = self._episodes.pop(episode)
        if (row := ended.row) and not (row.terminated or row.truncated) and self._is_training:
            self._tapes.add(ended.tape, no_transition(row, -1))


def _row(arrays: Observations, index: int) -> Observations:
    return {name: array[index] for name, array in arrays.items()}
