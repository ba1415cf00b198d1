"""The data path of off-policy algorithms: n-step transitions, in sharded prioritized replay."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from paceline.actors.transitions import TransitionWriter
from paceline.buffers.feeds import ReplayFeed, ShardLink
from paceline.buffers.growth import Growth
from paceline.buffers.layout import ShardLayout
from paceline.buffers.limiter import RateLimiter
from paceline.buffers.sharding import ShardedSampler
from paceline.buffers.shared_feeds import SharedReplayFeed
from paceline.core.algorithm import ReplayNeeds
from paceline.core.errors import UsageError
from paceline.core.protocols import Feed, PeerLink, Prioritizer
from paceline.platform.data_paths.base import MAX_ROLLOUT, MIN_ROLLOUT, DataPath, ReturnSettings

MAX_GROUP_BYTES = 64 << 20
# `replay.growth` applies only once replay holds this many warm-ups, and this many transitions.
GROWTH_MIN_WARM_UPS, GROWTH_MIN_TRANSITIONS = 4, 4000


@dataclass(frozen=True)
class ReplayPath(DataPath):
    """Actors write transitions to the shards, and the learner draws `replay.ratio` samples for each."""

    max_chunks_per_grant = math.inf
    publishing_share = 0.02
    warms_up = True

    needs: ReplayNeeds

    def writer_factory(self) -> Callable[[Prioritizer], TransitionWriter]:
        return partial(_writer, self.needs, self.algo.gamma, self.task.frame_stack, self.compressed_fields)

    @property
    def shards(self) -> ShardLayout:
        replay = self.replay
        capacities = tuple(len(range(i, replay.capacity, replay.shards)) for i in range(replay.shards))
        growth = Growth(
            replay.growth, max(GROWTH_MIN_WARM_UPS * replay.warmup, GROWTH_MIN_TRANSITIONS) // replay.shards
        )
        return ShardLayout(
            self.task, capacities, self.needs.priority_exponent, self.compressed_fields, growth
        )

    def make_feed(self, link: ShardLink, seed: int, peers: PeerLink | None) -> Feed:
        sampler = ShardedSampler(
            self.replay.shards, self.algo.batch_size // (peers.count if peers else 1), seed
        )
        feed = ReplayFeed(self.task, self.needs, sampler, link, self.group_batches)
        return SharedReplayFeed(feed, peers) if peers else feed

    def make_limiter(self) -> RateLimiter:
        return RateLimiter(self.replay.ratio, max(1, self.replay.warmup), self.group_samples)

    def choose_sizes(self, given: set[str]) -> None:
        if "algo.batch_size" not in given:
            self.algo.batch_size += -self.algo.batch_size % self.learner.count
        if "learner.group" not in given:
            fitting = MAX_GROUP_BYTES // (self.algo.batch_size * self.task.sample_bytes)
            self.learner.group = max(1, min(self.learner.group, fitting))
        if "actors.rollout" not in given:
            # A chunk earns about one group of updates, so that neither side's calls dominate.
            steps = self.group_samples / (self.replay.ratio or 1)
            self.actors.rollout = min(MAX_ROLLOUT, max(MIN_ROLLOUT, round(steps / self.actors.envs)))

    def check(self) -> None:
        replay = self.replay
        if self.algo.batch_size % self.learners:
            raise UsageError(
                f"The learners take equal shares of a batch, so algo.batch_size ({self.algo.batch_size}) "
                f"must be a multiple of learner.count ({self.learners}). Change either."
            )
        if replay.capacity < max(replay.warmup, replay.shards):
            raise UsageError(
                f"replay.capacity ({replay.capacity}) is less than replay.warmup ({replay.warmup}) or "
                f"replay.shards ({replay.shards}). Raise the capacity."
            )

    @property
    def group_batches(self) -> int:
        return self.learner.group

    @property
    def label(self) -> str:
        return "replay" if self.replay.ratio else "free replay"

    @property
    def actors_mostly_idle(self) -> bool:
        """Whether the learner makes an update for every step or two, which leaves the actors little to do."""
        return (self.replay.ratio or 0) >= self.algo.batch_size / 2

    @property
    def holds_whole_episodes(self) -> bool:
        return self.needs.whole_episodes

    @property
    def chunks_per_store(self) -> int:
        """An actor stays with one shard for a while, because each move stores a few frames twice.

        The stay is short enough that the shards age evenly.
        """
        stay = min(1024 * self.actors.envs, self.replay.capacity // self.replay.shards // 8)
        return max(1, stay // self.chunk_steps)

    def stored_returns(self, clip_rewards: bool) -> ReturnSettings:
        return ReturnSettings(self.algo.gamma, self.needs.n_step, clip_rewards, self.needs.priority_exponent)


def _writer(
    needs: ReplayNeeds, gamma: float, frame_stack: int, compressed: tuple[str, ...], policy: Prioritizer
) -> TransitionWriter:
    prioritize = policy.priorities if needs.actor_priorities else None
    return TransitionWriter(needs, gamma, frame_stack, compressed, prioritize)
