"""The rollout actor, the learner and the evaluator as Ray actors.

No call waits longer than about `HEARTBEAT` seconds on anyone else, so a silent worker is itself at fault.
"""

import time
from typing import Any

import ray
from ray.exceptions import ObjectLostError, RayActorError

from paceline.buffers.sharding import Reply, Request
from paceline.core.data import Chunk, State, Weights
from paceline.core.reports import Collected, Episode, Trained
from paceline.platform.plan import Plan
from paceline.platform.runtimes.feeds import QueueFeed, ReplayFeed
from paceline.platform.runtimes.ray.cluster import restore_home
from paceline.platform.runtimes.ray.shard_worker import Worker, setting_up
from paceline.platform.runtimes.resources import keep_freed_memory, learner_threads, limit_threads

HEARTBEAT = 0.5
# The share of a learner's time that may go into publishing weights. Replay needs them less fresh.
PUBLISHING_SHARE, PUBLISHING_SHARE_WITH_REPLAY = 0.1, 0.02


def _finished(refs: list[Any]) -> bool:
    return not refs or not ray.wait(refs, num_returns=len(refs), timeout=HEARTBEAT)[1]


class ActorWorker(Worker):
    @setting_up()
    def setup(self, plan: Plan, index: int, generation: int) -> None:
        restore_home()
        limit_threads(1)
        self._plan, self._index = plan, index
        self._actor = plan.make_actor(index, plan.make_envs(), generation)
        self._buffers: list[tuple[int, Any]] = []
        self._chunks = 0
        self._delivery: tuple[int, Any, Collected] | None = None

    def connect(self, buffers: list[Any]) -> None:
        self._buffers = [(index, buffer) for index, buffer in enumerate(buffers) if buffer is not None]

    def collect(self, version: int, weights: list[Any]) -> Collected:
        """`weights` holds a reference to that version, unless this actor has reported it already."""
        if self._delivery is None:
            if weights and self._actor.wants(version):
                self._load(weights[0])
            if self._actor.version is None or not self._buffers:
                return Collected(self._index, -1)
            chunk, report = self._actor.collect(HEARTBEAT)
            if chunk is None:
                return report
            turn = self._plan.shard_turn(self._index, self._chunks)
            shard, buffer = self._buffers[turn % len(self._buffers)]
            self._chunks += 1
            self._delivery = shard, buffer.add.remote(chunk), report
        # One chunk in flight at most: a slow shard slows its actors, and nothing piles up.
        shard, receipt, report = self._delivery
        if not _finished([receipt]):
            return Collected(self._index, report.version)
        self._delivery = None
        try:
            if size := ray.get(receipt):  # a queue gives none
                report.stored = shard, size
        except RayActorError:
            report.lost, report.inserted = report.inserted, 0
        return report

    def _load(self, reference: Any) -> None:
        try:
            self._actor.load(ray.get(reference, timeout=10 * HEARTBEAT))
        except (ObjectLostError, TimeoutError):
            return  # they died with their learner, whose replacement will publish others


class LearnerWorker(Worker):
    @setting_up()
    def setup(self, plan: Plan, state: State | None, env_steps: int) -> tuple[int, list[Any]]:
        restore_home()
        limit_threads(learner_threads(plan))
        keep_freed_memory()
        self._batches = plan.group_batches
        self._trainer = plan.make_trainer()
        if state:
            self._trainer.restore(state)
        self._feed = (ReplayFeed if plan.replay_needs else QueueFeed)(plan, self._trainer)
        self._shards: list[Any] = []
        self._prefetch: tuple[list[Request], list[Any]] | None = None
        self._published, self._next_publication = -1, 0.0
        self._publishing_share = PUBLISHING_SHARE_WITH_REPLAY if plan.replay_needs else PUBLISHING_SHARE
        self._actors_wait = plan.lag_window is not None
        return self._trainer.learner.updates, self._publish(env_steps)

    def connect(self, shards: list[Any]) -> None:
        self._shards = shards

    def add(self, chunk: Chunk) -> None:
        assert isinstance(self._feed, QueueFeed)
        self._feed.add(chunk)

    def train(self, env_steps: int) -> tuple[Trained, list[Any]]:
        """One group. Also returns the new weights' reference, in a list so that Ray does not fetch them."""
        feed = self._feed
        report = (
            feed.train(env_steps) if isinstance(feed, QueueFeed) else self._train_on_replay(feed, env_steps)
        )
        # Also without an update: once all rollouts are too old, only new weights can bring another.
        return report, self._publish(env_steps) if report.version != self._published else []

    def weights(self, env_steps: int) -> Weights:
        return self._trainer.weights(env_steps)

    def state(self) -> State:
        return self._trainer.learner.state()

    def _train_on_replay(self, feed: ReplayFeed, env_steps: int) -> Trained:
        self._prefetch = requests, pending = self._prefetch or self._request(feed)
        if not _finished([reference for reference in pending if reference]):
            return Trained(self._trainer.learner.updates)
        replies = [self._reply(reference) for reference in pending]
        feed.sampler.note_masses(replies)
        self._prefetch = self._request(feed)  # the shards draw the next group while this one trains
        return feed.train(requests, replies, env_steps)

    def _request(self, feed: ReplayFeed) -> tuple[list[Request], list[Any]]:
        requests = feed.sampler.requests(self._batches)
        pairs = zip(self._shards, requests, strict=True)
        return requests, [shard.exchange.remote(request) if shard else None for shard, request in pairs]

    @staticmethod
    def _reply(reference: Any) -> Reply | None:
        try:
            return ray.get(reference) if reference else None
        except (RayActorError, ObjectLostError):
            return None

    def _publish(self, env_steps: int) -> list[Any]:
        started = time.monotonic()
        if started < self._next_publication and not self._actors_wait:
            return []
        clock = time.thread_time()
        reference, self._published = ray.put(self._trainer.weights(env_steps)), self._trainer.learner.updates
        self._next_publication = started + (time.thread_time() - clock) / self._publishing_share
        return [reference]


class EvaluatorWorker(Worker):
    @setting_up()
    def setup(self, plan: Plan) -> None:
        restore_home()
        limit_threads(1)
        self._plan = plan
        self._envs = plan.make_evaluation_envs(plan.config.eval.episodes)

    def begin(self, weights: Weights, seed: int) -> list[Episode] | None:
        self._evaluation = self._plan.make_evaluation(
            self._envs, weights, self._plan.config.eval.episodes, seed
        )
        return self.play()

    def play(self) -> list[Episode] | None:
        return self._evaluation.play(HEARTBEAT)
