"""The data path of a run without actors, whose learner draws on a dataset alone."""

from collections.abc import Callable

from paceline.buffers.dataset_feeds import DatasetFeed, PrioritizedDatasetFeed
from paceline.buffers.feeds import ShardLink
from paceline.buffers.limiter import RateLimiter
from paceline.core.data import Transitions
from paceline.core.protocols import Feed, PeerLink, Writer
from paceline.platform.data_paths.base import MIN_ROLLOUT, WriterContext
from paceline.platform.data_paths.off_policy import OffPolicyPath


class DatasetPath(OffPolicyPath):
    """The learner holds the recorded transitions itself, and never waits."""

    label, writer_kind, actors_mostly_idle = "dataset", "none", True

    def writer_factory(self) -> Callable[[WriterContext], Writer]:
        return lambda _: self.dataset_writer()

    def make_feed(
        self, link: ShardLink, seed: int, peers: PeerLink | None, dataset: Transitions | None = None
    ) -> Feed:
        assert dataset
        sizes = self.task, dataset, self._draws, self.group_batches, seed
        if self.needs.priority_exponent:
            return PrioritizedDatasetFeed(*sizes, self.needs, peers)
        return DatasetFeed(*sizes)

    def make_limiter(self) -> RateLimiter:
        return RateLimiter(None, 0, self.group_samples)

    def choose_sizes(self, given: frozenset[str]) -> None:
        super().choose_sizes(given)
        if "actors.rollout" not in given:
            self.actors.rollout = MIN_ROLLOUT
