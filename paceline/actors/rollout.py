"""The rollout actor: a policy exploring a vector of environments."""

import math
import time

import numpy as np

from paceline.actors.stream import Stream
from paceline.actors.transitions import TransitionWriter
from paceline.core.data import Chunk, Rollout, State, Weights, map_arrays
from paceline.core.protocols import Explorer, Policy
from paceline.core.reports import Collected


class RolloutActor:
    def __init__(
        self,
        index: int,
        sender: str,
        stream: Stream,
        policy: Policy,
        explorer: Explorer,
        length: int,
        writer: TransitionWriter | None,
        *,
        clip_rewards: bool = False,
        first_priorities: bool = False,
    ) -> None:
        """With a `writer` the chunks hold transitions for replay; without, rollouts for the queue."""
        self.stream = stream
        self.version: int | None = None
        self._index = index
        self._sender = sender
        self._policy = policy
        self._explorer = explorer
        self._length = length
        self._writer = writer
        self._clip_rewards = clip_rewards
        self._first_priorities = first_priorities
        self._rows: list[Rollout[np.ndarray]] = []

    def wants(self, version: int) -> bool:
        """Weights change only between rollouts, so that one version stands behind each chunk."""
        return version != self.version and not self._rows

    def load(self, weights: Weights) -> None:
        self._policy.load(weights)
        self.version = weights.version

    def collect(self, seconds: float = math.inf) -> tuple[Chunk | None, Collected]:
        """Step until the rollout is full. If `seconds` pass first there is no chunk yet: call again."""
        assert self.version is not None, "load weights before collecting"
        started = time.monotonic()
        stream, rows = self.stream, self._rows
        while len(rows) < self._length and time.monotonic() - started < seconds:
            rows.append(stream.step(*self._policy.explore(stream.observation, self._explorer)))
        report, chunk = Collected(self._index, self.version), None
        if len(rows) == self._length:
            rollout = map_arrays(lambda *steps: np.array(steps), *rows)
            chunk = self._make_chunk(rollout, self.version)
            report.steps, report.inserted = int((rollout.episode_step >= 0).sum()), chunk.size
            report.episodes, report.faults = [episode for _, episode in stream.episodes], stream.faults
            self._rows, stream.episodes, stream.faults = [], [], []
        report.busy_seconds = time.monotonic() - started
        return chunk, report

    def _make_chunk(self, rollout: Rollout[np.ndarray], version: int) -> Chunk:
        if self._clip_rewards:
            rollout = rollout._replace(reward=rollout.reward.clip(-1, 1))
        if self._writer is None:
            rollout = rollout._replace(reward=rollout.reward.astype(np.float32))
            return Chunk(rollout, rollout.reward.size, self._sender, version)
        transitions = self._writer.write(rollout)
        if self._first_priorities and transitions.size:
            transitions.rows.priority[:] = self._policy.priorities(transitions.unpack())
        return Chunk(transitions, transitions.size, self._sender, version)

    def state(self) -> State:
        """Between rollouts. The environments' own state is their owner's to save."""
        return {
            "sender": self._sender,
            "rng": self._explorer.rng.bit_generator.state,
            "stream": self.stream.state(),
            "writer": self._writer.state() if self._writer else None,
        }

    def restore(self, state: State) -> None:
        self._sender, self._explorer.rng.bit_generator.state = state["sender"], state["rng"]
        self.stream.restore(state["stream"])
        if self._writer:
            self._writer.restore(state["writer"])
