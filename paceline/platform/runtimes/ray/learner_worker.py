"""A learner as a Ray actor."""

import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING

import ray

from paceline.buffers.dataset_feeds import load_priorities, saved_priorities
from paceline.core.data import Chunk, State, Weights
from paceline.core.errors import PeerLost
from paceline.core.protocols import Collector
from paceline.core.reports import Collected, Notice, Trained
from paceline.platform.runtimes.base import Result
from paceline.platform.runtimes.factories import LearnerFactory
from paceline.platform.runtimes.ray.home import restore_home
from paceline.platform.runtimes.ray.prefetch import Prefetcher
from paceline.platform.runtimes.ray.shard_worker import ShardWorker
from paceline.platform.runtimes.ray.worker import RayWorker, fetch, setting_up, share
from paceline.platform.runtimes.resources import keep_freed_memory, limit_threads, short_spin_waits
from paceline.platform.runtimes.scheduling.contracts import Broken, Handle, Membership, Publication, Shared
from paceline.platform.runtimes.shard import Shard
from paceline.platform.runtimes.thread_tuner import ThreadTuner

if TYPE_CHECKING:
    from paceline.learners.execution.process_group import ProcessGroup

CALL_SECONDS = 1.0  # A slower group takes several calls, so that backups and weights are not held up.


class LearnerWorker(RayWorker):
    """Trains on a group of batches for each call, and publishes weights through the object store."""

    _peers: "ProcessGroup | None" = None
    _tuner: ThreadTuner | None = None
    _collector: Collector | None = None

    def __init__(self, driver_node: str) -> None:
        self._driver_node = driver_node
        self._collected: list[Collected] = []

    @setting_up()
    def setup(
        self,
        factory: Shared[LearnerFactory],
        state: State | None,
        env_steps: int,
        index: int,
        generation: int,
    ) -> tuple[Notice, Publication]:
        restore_home()
        with short_spin_waits():  # Unpickling a user's encoder imports torch.
            self._factory = fetch(factory)
        path = self._factory.path
        self._threads = self._factory.choose_threads(path.learners)
        limit_threads(self._threads)
        if not (self._factory.settings.threads or ray.get_gpu_ids() or path.learners > 1):
            self._tuner = ThreadTuner(self._threads)
        keep_freed_memory()
        self._check_reserved_gpu()
        self._publishing_share, self._actors_pause = path.publishing_share, path.actors_pause
        self._has_actors, self._place = bool(path.actor_workers), (index, generation)
        self._begin(state)
        return self._trainer.announce_device(), self._publish(env_steps)

    def open_store(self) -> tuple[str, int]:
        from paceline.learners.execution.process_group import open_store

        self._store = open_store(self.locate())
        return self.locate(), self._store.port

    def join(self, membership: Membership, state: State | None, env_steps: int) -> Publication | Broken:
        from paceline.learners.execution.process_group import ProcessGroup

        store, rank, neighbours, timeout = membership
        limit_threads(self._factory.choose_threads(neighbours))
        count, device = self._factory.path.learners, self._trainer.device
        try:
            self._peers = ProcessGroup(store, self.locate(), rank, count, device, timeout)
            # Learners that have recorded updates and learners that have not would make different calls.
            self._begin(state)
        except PeerLost as error:
            return self._break(error)
        return self._publish(env_steps)

    def leave(self) -> None:
        peers, self._peers = self._peers, None
        if peers:
            self._trainer.release_graphs()
            peers.close()

    def connect(self, shards: list[Handle[Shard] | None]) -> None:
        self._prefetcher.connect(shards)

    def add(self, chunk: Chunk) -> None:
        with self.remembering_failure():
            (store,) = self._feed.local_stores
            store.add(chunk)

    def ask_shard(self, method: Callable[..., Result], arguments: tuple[object, ...]) -> Result:
        return method(self._shards[0], *arguments)

    def train(
        self, env_steps: int, next_multiple: int, reward_weights: Sequence[float] = ()
    ) -> tuple[Trained, Publication | None] | Broken:
        self._prefetcher.multiple, self._trainer.reward_weights = next_multiple, reward_weights
        if self._factory.path.learners > 1 and not self._peers:
            return Broken("an earlier update was cut short")
        if self._collector and not self._trainer.mid_group:
            self._collected.append(self._collector.collect(env_steps))
        try:
            with self._peers.all_or_nothing(self._trainer.learner) if self._peers else nullcontext():
                report = self._trainer.train_from(self._feed, env_steps, CALL_SECONDS)
        except PeerLost as error:
            return self._break(error)
        if not self._trainer.mid_group:  # Steps that reached a run's limit would end it before their updates.
            report.collected, self._collected = self._collected, []
        if self._peers and self._peers.rank:
            return report, None
        self._tune_threads(report)
        # Weights are offered even if this call made no update. Once all rollouts are too old, only new
        # weights can lead to another update.
        due = self._has_actors and (self._actors_pause or time.monotonic() >= self._next_publication)
        return report, self._publish(env_steps) if due and report.version != self._published else None

    def snapshot(self, env_steps: int) -> tuple[State, Weights]:
        return self._trainer.learner.state() | saved_priorities(self._feed), self._trainer.weights(env_steps)

    def adopt(self, state: State, env_steps: int) -> Publication:
        self._trainer.restore(state)
        return self._publish(env_steps)

    def _begin(self, state: State | None) -> None:
        self._trainer = self._factory.make_trainer()
        if state:
            self._trainer.restore(state)
        if self._peers:
            self._trainer.share_updates_with(self._peers)
        self._prefetcher = Prefetcher()
        if self._factory.collectors and not self._collector:  # It outlasts every change of the group.
            self._collector, self._shards = self._factory.collectors.make(
                *self._place, self._trainer.device, partial(ShardWorker, self._driver_node)
            )
        if self._collector:
            self._collector.serve(self._trainer.learner, self._peers)
        self._feed = self._collector or self._factory.make_feed(self._prefetcher, self._peers)
        load_priorities(self._feed, state or {})

    def _break(self, error: PeerLost) -> Broken:
        self.leave()
        return Broken(str(error))

    def _tune_threads(self, report: Trained) -> None:
        if self._tuner:
            self._tuner.note_group(report.busy_seconds, report.updates)
            if self._tuner.threads != self._threads:  # Setting the number clears oneDNN's cache of kernels.
                self._threads = self._tuner.threads
                limit_threads(self._threads)

    def _check_reserved_gpu(self) -> None:
        """Falling back to the CPU would be slow, and would keep the GPU from other jobs all the while."""
        from paceline.learners.execution.trainer import require_gpu

        if ray.get_gpu_ids():
            require_gpu("The learner reserved 1 GPU")

    def _publish(self, env_steps: int) -> Publication:
        started, clock = time.monotonic(), time.thread_time()
        weights, self._published = share(self._trainer.weights(env_steps)), self._trainer.learner.updates
        self._next_publication = started + (time.thread_time() - clock) / self._publishing_share
        return Publication(self._published, weights)
