"""The data path of a run without actors, whose learner draws on a dataset alone."""

from paceline.buffers.dataset_feeds import DatasetFeed
from paceline.buffers.feeds import ShardLink
from paceline.buffers.layout import ShardLayout
from paceline.buffers.limiter import RateLimiter
from paceline.core.data import Transitions
from paceline.core.protocols import Feed, PeerLink
from paceline.platform.data_paths.base import ReturnSettings
from paceline.platform.data_paths.replay import ReplayPath


class DatasetPath(ReplayPath):
    """The learner holds the recorded transitions itself, and never waits."""

    warms_up = False

    @property
    def shards(self) -> ShardLayout:
        return ShardLayout(self.task)

    def make_feed(
        self, link: ShardLink, seed: int, peers: PeerLink | None, dataset: Transitions | None = None
    ) -> Feed:
        assert dataset
        return DatasetFeed(
            self.task, dataset, self._draws(peers.count if peers else 1), self.group_batches, seed
        )

    def make_limiter(self) -> RateLimiter:
        return RateLimiter(None, 0, self.group_samples)

    @property
    def label(self) -> str:
        return "dataset"

    @property
    def actors_mostly_idle(self) -> bool:
        return True

    @property
    def writer_kind(self) -> str:
        return "none"

    def stored_returns(self, clip_rewards: bool) -> ReturnSettings | None:
        return None
