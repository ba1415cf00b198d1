"""The learner's end of each kind of buffer: getting batches to a trainer and priorities back."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from paceline.buffers.sharding import Reply, Request, ShardedSampler
from paceline.core.compression import decompress_steps
from paceline.core.data import Chunk, State, select
from paceline.core.reports import Trained
from paceline.platform.planning.plan import Plan

if TYPE_CHECKING:
    from paceline.learners.execution.trainer import Trainer


class ReplayFeed:
    """The runtime carries requests to the shards and replies back, so it can overlap that with training."""

    def __init__(self, plan: Plan, trainer: "Trainer") -> None:
        assert plan.replay_needs
        self._needs = plan.replay_needs
        self._task = plan.task
        self._trainer = trainer
        self.sampler = ShardedSampler(plan.shards, plan.config.algo.batch_size, plan.seed("sampler"))

    def train(
        self, requests: Sequence[Request | None], replies: Sequence[Reply | None], env_steps: int
    ) -> Trained:
        started = time.monotonic()
        group = self.sampler.merge(requests, replies, self._needs.beta(env_steps))
        if group is not None:
            priorities = self._trainer.train(decompress_steps(group, self._task), env_steps)
            if priorities is not None and self._needs.priority_exponent:
                self.sampler.update_priorities(priorities)
        report = self._trainer.report(started)
        report.consumed = 0 if group is None else group.reward.size
        return report

    def state(self) -> State:
        return self.sampler.state()

    def restore(self, state: State) -> None:
        self.sampler.restore(state)


class QueueFeed:
    """The queue lives beside the learner: a rollout is used once, so a shard would only add a hop."""

    def __init__(self, plan: Plan, trainer: "Trainer") -> None:
        self._queue = plan.make_queue()
        self._group = plan.group_batches * plan.config.algo.batch_size
        self._task = plan.task
        self._trainer = trainer

    def add(self, chunk: Chunk) -> None:
        self._queue.add(chunk._replace(data=decompress_steps(chunk.data, self._task)))

    def train(self, env_steps: int) -> Trained:
        """Use up every whole batch that is waiting."""
        started, lags = time.monotonic(), []
        while sample := self._queue.sample(self._trainer.learner.updates):
            self._trainer.train(select(sample[0], None), env_steps)
            lags.append(sample[1])
        report = self._trainer.report(started)
        # Whichever call comes first empties the queue, so each call counts as one group.
        report.consumed = self._group
        report.dropped, self._queue.dropped = self._queue.dropped, 0
        if lags:
            report.metrics["policy_lag"] = sum(lags) / len(lags)
        return report

    def state(self) -> State:
        return self._queue.state()

    def restore(self, state: State) -> None:
        self._queue.restore(state)
