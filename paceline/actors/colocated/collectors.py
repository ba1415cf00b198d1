"""The feeds that step a simulator of their own: one gives its rollouts, and one draws on its replay."""

from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from paceline.actors.colocated.replay import DeviceReplay, NStepReturns
from paceline.actors.colocated.stream import TensorStream
from paceline.core.algorithm import ReplayNeeds
from paceline.core.data import Rollout, State, select
from paceline.core.protocols import Collector, FeedUsage, Learner, PeerLink
from paceline.core.reports import Collected


class _StreamCollector(Collector):
    """What both collectors share. A simulator cannot be saved, so a resumed run begins new episodes."""

    local_stores = ()

    def __init__(self, stream: TensorStream) -> None:
        self._stream = stream

    def serve(self, learner: Learner, peers: PeerLink | None) -> None:
        self._stream.policy.follow(learner)

    def fetch(self) -> None:
        """Does nothing, since `collect` has brought the data."""

    def return_priorities(self, priorities: Any) -> None:
        """Does nothing, unless there is replay."""

    def take_usage(self) -> FeedUsage:
        """Counts no samples, since collecting and training take turns and need no rate limiter."""
        return FeedUsage(0)

    def state(self) -> State:
        return {}

    def restore(self, state: State) -> None:
        pass

    def close(self) -> None:
        self._stream.simulator.close()


class RolloutCollector(_StreamCollector):
    """Gives each rollout to the learner as one batch. Where a last observation is lost, γ V(s) stands in."""

    _rollout: Rollout[Tensor] | None = None

    def collect(self, env_steps: int) -> Collected:
        self._rollout, _, report = self._stream.collect(env_steps)
        return report

    def next_group(self, version: int, env_steps: int) -> Any:
        rollout, self._rollout = self._rollout, None
        return rollout and select(rollout, np.newaxis)


class Pacing(NamedTuple):
    """How much one learner trains on its own replay."""

    draws: int
    """The transitions in its share of a batch."""
    group: int
    ratio: float | None
    """The samples for each transition after the warm-up, or None for one group after each rollout."""
    warmup: int


class ReplayCollector(_StreamCollector):
    """Adds each rollout to replay, and then gives the batches that its transitions have earned."""

    def __init__(
        self, stream: TensorStream, replay: DeviceReplay, needs: ReplayNeeds, gamma: float, pacing: Pacing
    ) -> None:
        super().__init__(stream)
        self._ring, self._needs, self._pacing = replay, needs, pacing
        self._returns = NStepReturns(needs.n_step, gamma)
        self._peers: PeerLink | None = None
        self._owed, self._batches = 0.0, 0

    def serve(self, learner: Learner, peers: PeerLink | None) -> None:
        super().serve(learner, peers)
        self._peers, self._owed, self._batches = peers, 0.0, 0

    def collect(self, env_steps: int) -> Collected:
        pacing, ring = self._pacing, self._ring
        rollout, lost, report = self._stream.collect(env_steps)
        transitions = self._returns.write(
            rollout._replace(episode_step=rollout.episode_step.where(~lost, -1))
        )
        report.inserted, missing = len(transitions.reward), max(0, pacing.warmup - ring.size)
        ring.add(transitions)
        report.stored = self._stream.index, ring.size
        earning = max(0, report.inserted - missing)
        self._owed += earning * pacing.ratio if pacing.ratio else pacing.group * pacing.draws
        return report

    def fetch(self) -> None:
        """Settles on a number of batches. While any learner's replay warms up, none of them trains."""
        pacing = self._pacing
        batches = int(self._owed // pacing.draws) if self._ring.size >= pacing.warmup else -1
        batches = int(self._peers.minimum(np.array(batches))) if self._peers else batches
        self._batches, self._owed = (
            (0, 0.0) if batches < 0 else (batches, self._owed - batches * pacing.draws)
        )

    def next_group(self, version: int, env_steps: int) -> Any:
        if not (batches := min(self._batches, self._pacing.group)):
            return None
        self._batches -= batches
        return self._ring.sample(batches, self._pacing.draws, self._needs.beta(env_steps))

    def return_priorities(self, priorities: Any) -> None:
        self._ring.update_priorities(priorities)
