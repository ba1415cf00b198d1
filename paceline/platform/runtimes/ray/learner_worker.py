"""The learner as a Ray actor."""

import time

import ray

from paceline.core.data import Chunk, State, Weights
from paceline.core.reports import Notice, Trained
from paceline.platform.runtimes.factories import LearnerFactory
from paceline.platform.runtimes.ray.cluster import restore_home
from paceline.platform.runtimes.ray.prefetch import Prefetcher
from paceline.platform.runtimes.ray.worker import RayWorker, fetch, setting_up, share
from paceline.platform.runtimes.resources import keep_freed_memory, limit_threads, short_spin_waits
from paceline.platform.runtimes.scheduling.contracts import Handle, Publication, Shared
from paceline.platform.runtimes.shard import Shard
from paceline.platform.runtimes.thread_tuner import ThreadTuner


class LearnerWorker(RayWorker):
    """Trains on a group of batches for each call, and publishes weights through the object store."""

    @setting_up()
    def setup(
        self, factory: Shared[LearnerFactory], state: State | None, env_steps: int
    ) -> tuple[Notice, Publication]:
        restore_home()
        with short_spin_waits():  # Unpickling a user's encoder imports torch.
            learner_factory = fetch(factory)
        self._threads = learner_factory.choose_threads()
        limit_threads(self._threads)
        self._tuner = (
            None if learner_factory.settings.threads or ray.get_gpu_ids() else ThreadTuner(self._threads)
        )
        keep_freed_memory()
        self._check_reserved_gpu()
        self._trainer = learner_factory.make_trainer()
        if state:
            self._trainer.restore(state)
        self._prefetcher = Prefetcher()
        self._feed = learner_factory.make_feed(self._prefetcher)
        path = learner_factory.path
        self._publishing_share, self._actors_pause = path.publishing_share, path.actors_pause
        return self._trainer.announce_device(), self._publish(env_steps)

    def connect(self, shards: list[Handle[Shard] | None]) -> None:
        self._prefetcher.connect(shards)

    def add(self, chunk: Chunk) -> None:
        with self.remembering_failure():
            (store,) = self._feed.local_stores
            store.add(chunk)

    def train(self, env_steps: int) -> tuple[Trained, Publication | None]:
        report = self._trainer.train_from(self._feed, env_steps)
        self._tune_threads(report)
        # Weights are offered even if this call made no update. Once all rollouts are too old, only new
        # weights can lead to another update.
        due = self._actors_pause or time.monotonic() >= self._next_publication
        return report, self._publish(env_steps) if due and report.version != self._published else None

    def weights(self, env_steps: int) -> Weights:
        return self._trainer.weights(env_steps)

    def snapshot(self, env_steps: int) -> tuple[State, Weights]:
        return self._trainer.learner.state(), self.weights(env_steps)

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
