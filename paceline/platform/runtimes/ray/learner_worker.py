"""The learner as a Ray actor."""

import time
from typing import Any

from paceline.buffers.feeds import QueueFeed, ReplayFeed
from paceline.core.data import Chunk, State, Weights
from paceline.core.reports import Trained
from paceline.platform.planning.plan import Plan
from paceline.platform.runtimes.ray.cluster import restore_home
from paceline.platform.runtimes.ray.prefetch import Prefetcher
from paceline.platform.runtimes.ray.worker import RayWorker, fetch, setting_up, share
from paceline.platform.runtimes.resources import (
    brief_spins,
    keep_freed_memory,
    learner_threads,
    limit_threads,
)
from paceline.platform.runtimes.scheduling.contracts import Publication, Shared

# The share of a learner's time that may go into publishing weights. Replay needs them less fresh.
PUBLISHING_SHARE, PUBLISHING_SHARE_WITH_REPLAY = 0.1, 0.02


class LearnerWorker(RayWorker):
    """Trains on a group of batches for each call, and publishes weights through the object store."""

    @setting_up()
    def setup(self, shared_plan: Shared, state: State | None, env_steps: int) -> Publication:
        restore_home()
        with brief_spins():  # A plan with a user's encoder imports torch.
            plan: Plan = fetch(shared_plan)
        limit_threads(learner_threads(plan))
        keep_freed_memory()
        self._batches = plan.group_batches
        self._trainer = plan.make_trainer()
        if state:
            self._trainer.restore(state)
        self._feed = (ReplayFeed if plan.replay_needs else QueueFeed)(plan, self._trainer)
        self._prefetcher = Prefetcher()
        self._publishing_share = PUBLISHING_SHARE_WITH_REPLAY if plan.replay_needs else PUBLISHING_SHARE
        self._actors_wait = plan.lag_window is not None
        return self._publish(env_steps)

    def connect(self, shards: list[Any]) -> None:
        self._prefetcher.connect(shards)

    def add(self, chunk: Chunk) -> None:
        assert isinstance(self._feed, QueueFeed)
        with self.remembering_failure():
            self._feed.add(chunk)

    def train(self, env_steps: int) -> tuple[Trained, Publication | None]:
        feed = self._feed
        report = (
            feed.train(env_steps) if isinstance(feed, QueueFeed) else self._train_on_replay(feed, env_steps)
        )
        # Also without an update: once all rollouts are too old, only new weights can bring another.
        due = self._actors_wait or time.monotonic() >= self._next_publication
        return report, self._publish(env_steps) if due and report.version != self._published else None

    def weights(self, env_steps: int) -> Weights:
        return self._trainer.weights(env_steps)

    def snapshot(self, env_steps: int) -> tuple[State, Weights]:
        return self._trainer.learner.state(), self.weights(env_steps)

    def _train_on_replay(self, feed: ReplayFeed, env_steps: int) -> Trained:
        if self._prefetcher.idle:
            self._prefetcher.send(feed.sampler.requests(self._batches))
        if (exchanged := self._prefetcher.receive()) is None:
            return Trained(self._trainer.learner.updates)
        feed.sampler.note_masses(exchanged[1])
        self._prefetcher.send(feed.sampler.requests(self._batches))
        return feed.train(*exchanged, env_steps)

    def _publish(self, env_steps: int) -> Publication:
        started, clock = time.monotonic(), time.thread_time()
        weights, self._published = share(self._trainer.weights(env_steps)), self._trainer.learner.updates
        self._next_publication = started + (time.thread_time() - clock) / self._publishing_share
        return Publication(self._published, weights)
