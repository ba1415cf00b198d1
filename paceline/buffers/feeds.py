"""The learner's end of each kind of store, which gives it batches and takes priorities back."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple, Protocol

import numpy as np

from paceline.buffers.queue import RolloutQueue
from paceline.buffers.sharding import Reply, Request, ShardedSampler
from paceline.core.algorithm import ReplayNeeds
from paceline.core.compression import decompress_steps
from paceline.core.data import Drawn, Rollout, State, select
from paceline.core.protocols import FeedUsage
from paceline.core.sets import padded_steps
from paceline.core.task import Task


class Draws(NamedTuple):
    """Each shard's request and reply for one group. The entries of a late or dead shard are None."""

    requests: Sequence[Request | None]
    replies: Sequence[Reply | None]


class ShardLink(Protocol):
    """A runtime's way of carrying a sampler's requests to the shards, and their replies back."""

    def draw(self, sampler: ShardedSampler, batches: int) -> Draws | None:
        """Draws `batches` batches from the shards. Returns None if no shard answers in time."""

    def send_priorities(self, sampler: ShardedSampler) -> None:
        """Delivers the sampler's new priorities, unless the next draw will carry them."""


class ReplayFeed:
    """Draws one group from the replay shards for each call to the learner."""

    local_stores = ()

    def __init__(
        self,
        task: Task,
        needs: ReplayNeeds,
        sampler: ShardedSampler,
        link: ShardLink,
        batches: int,
        steps_per_draw: int = 1,
    ) -> None:
        self.steps_per_draw = steps_per_draw
        self.task, self._needs, self._sampler, self._link = task, needs, sampler, link
        self.batches = batches
        self._draws: Draws | None = None
        self._consumed = 0

    def fetch(self) -> None:
        self._draws, self._consumed = self._link.draw(self._sampler, self.batches), 0

    def next_group(self, version: int, env_steps: int) -> Drawn | None:
        draws, self._draws = self._draws, None
        if draws is None or (group := self._sampler.merge(*draws, self._needs.beta(env_steps))) is None:
            return None
        self._consumed = group.weight.size * self.steps_per_draw
        return padded_steps(decompress_steps(group, self.task), self.task)

    def weight_scales(self, env_steps: int) -> np.ndarray:
        """Returns the factor by which each batch of the latest group had its weights P^-β normalised."""
        return self._sampler.lowest_probabilities ** self._needs.beta(env_steps)

    def return_priorities(self, priorities: np.ndarray) -> None:
        if self._needs.priority_exponent:
            self._sampler.update_priorities(priorities)
            self._link.send_priorities(self._sampler)

    def take_usage(self) -> FeedUsage:
        return FeedUsage(self._consumed)

    def state(self) -> State:
        return self._sampler.state()

    def restore(self, state: State) -> None:
        self._sampler.restore(state)


class QueueFeed:
    """Gives the learner every whole batch that is waiting in a queue of rollouts.

    The queue is in the learner's process, because a shard would only add a hop for data that is used once.
    """

    def __init__(self, queue: RolloutQueue, group_samples: int) -> None:
        self.local_stores = (queue,)
        self._queue, self._group_samples = queue, group_samples
        self._lags: list[float] = []

    def fetch(self) -> None:
        self._lags = []

    def next_group(self, version: int, env_steps: int) -> Rollout[np.ndarray] | None:
        if (sample := self._queue.sample(version)) is None:
            return None
        rollout, lag = sample
        self._lags.append(lag)
        return select(rollout, np.newaxis)

    def return_priorities(self, priorities: np.ndarray) -> None:
        """Does nothing, since a rollout is never drawn again."""

    def take_usage(self) -> FeedUsage:
        dropped, self._queue.dropped = self._queue.dropped, 0
        # Whichever call comes first empties the queue, so each call counts as one group.
        return FeedUsage(self._group_samples, dropped, fmean(self._lags) if self._lags else None)

    def state(self) -> State:
        return self._queue.state()

    def restore(self, state: State) -> None:
        self._queue.restore(state)
