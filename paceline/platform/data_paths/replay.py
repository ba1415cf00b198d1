"""The data path of off-policy algorithms: n-step transitions, in sharded prioritized replay."""

import math
from collections.abc import Callable
from functools import partial

from paceline.actors.hindsight import FRAMES_PER_ROW, GOALS_PER_STEP, HindsightWriter
from paceline.buffers.dataset_feeds import DatasetFeed, MixedFeed
from paceline.buffers.feeds import ReplayFeed, ShardLink
from paceline.buffers.growth import Growth
from paceline.buffers.layout import ShardLayout
from paceline.buffers.limiter import RateLimiter
from paceline.buffers.records import RowFormat
from paceline.buffers.sharding import ShardedSampler
from paceline.buffers.shared_feeds import SharedReplayFeed
from paceline.core.algorithm import ReplayNeeds
from paceline.core.data import Transitions
from paceline.core.errors import UsageError
from paceline.core.protocols import Feed, PeerLink, Writer
from paceline.core.recurrence import recurrence_of
from paceline.core.seeding import derive_seed
from paceline.core.task import Task
from paceline.envs.goals import GoalRules
from paceline.envs.vector import LoopedEnvs
from paceline.platform.data_paths.base import MAX_ROLLOUT, MIN_ROLLOUT, ReturnSettings, WriterContext
from paceline.platform.data_paths.off_policy import OffPolicyPath

# `replay.growth` applies only once replay holds this many warm-ups, and this many transitions.
GROWTH_MIN_WARM_UPS, GROWTH_MIN_TRANSITIONS = 4, 4000


class ReplayPath(OffPolicyPath):
    """Actors write transitions to the shards, and the learner draws `replay.ratio` samples for each."""

    def writer_factory(self) -> Callable[[WriterContext], Writer]:
        if self.replay.hindsight:
            return partial(_hindsight_writer, self.task, self.needs, self.algo.gamma)
        return partial(_writer, self._plain_writer, self.needs)

    @property
    def shards(self) -> ShardLayout:
        replay, recurrence = self.replay, recurrence_of(self.algo)
        stride = recurrence.stride if recurrence else 1
        capacities = tuple(
            math.ceil(len(range(i, replay.capacity, replay.shards)) / stride) for i in range(replay.shards)
        )
        least = max(GROWTH_MIN_WARM_UPS * replay.warmup, GROWTH_MIN_TRANSITIONS) // replay.shards
        growth = Growth(replay.growth, least // stride * (1 + GOALS_PER_STEP * replay.hindsight))
        frames_per_row = FRAMES_PER_ROW * self.task.frame_stack if replay.hindsight else 1
        return ShardLayout(
            self.task,
            capacities,
            self.needs.priority_exponent,
            self.compressed_fields,
            growth,
            RowFormat(recurrence, frames_per_row, len(self.algo.costs)),
        )

    def make_feed(
        self, link: ShardLink, seed: int, peers: PeerLink | None, dataset: Transitions | None = None
    ) -> Feed:
        draws = self._draws
        recorded = min(max(1, round(draws * self.data.share)), draws - 1) if self.data.path else 0
        sampler = ShardedSampler(self.replay.shards, draws - recorded, seed)
        own = ReplayFeed(self.task, self.needs, sampler, link, self.group_batches, self._steps_per_draw)
        feed: Feed = SharedReplayFeed(own, peers) if peers else own
        if dataset is None:
            return feed
        addition = DatasetFeed(self.task, dataset, recorded, self.group_batches, derive_seed(seed, "dataset"))
        return MixedFeed(feed, addition, self.algo.batch_size)

    def make_limiter(self) -> RateLimiter:
        return RateLimiter(self.replay.ratio, max(1, self.replay.warmup), self.group_samples)

    def choose_sizes(self, given: frozenset[str]) -> None:
        super().choose_sizes(given)
        if "replay.capacity" in given and "replay.warmup" not in given:
            self.replay.warmup = min(self.replay.warmup, self.replay.capacity)
        if "actors.rollout" not in given:
            # A chunk earns about one group of updates, so that neither side's calls dominate.
            steps = self.group_samples / (self.replay.ratio or 1)
            self.actors.rollout = min(MAX_ROLLOUT, max(MIN_ROLLOUT, round(steps / self.columns)))

    def check(self) -> None:
        super().check()
        replay = self.replay
        if self.data.path and (self._draws < 2 or self.data.share == 1):
            raise UsageError(
                "Each batch must have room for both data.path and replay. Lower data.share below 1, or raise "
                "algo.batch_size. To train on the dataset alone, set actors.count=0."
            )
        if replay.capacity < max(replay.warmup, replay.shards):
            raise UsageError(
                f"replay.capacity ({replay.capacity}) is less than replay.warmup ({replay.warmup}) or "
                f"replay.shards ({replay.shards}). Raise the capacity."
            )

    @property
    def label(self) -> str:
        return "replay" if self.replay.ratio else "free replay"

    @property
    def actors_mostly_idle(self) -> bool:
        """Whether the learner makes an update for every step or two, which leaves the actors little to do."""
        return (self.replay.ratio or 0) >= self.algo.batch_size / 2

    @property
    def writer_kind(self) -> bool | str:
        return "hindsight" if self.replay.hindsight else self.needs.whole_episodes

    @property
    def chunks_per_store(self) -> int:
        """An actor stays with one shard for a while, because each move stores a few frames twice.

        The stay is short enough that the shards age evenly.
        """
        stay = min(
            64 * max(16, self._steps_per_draw) * self.columns,
            self.replay.capacity // self.replay.shards // 8,
        )
        return max(1, stay // self.chunk_steps)

    def stored_returns(self, clip_rewards: bool) -> ReturnSettings | None:
        gamma, exponent, costs = self.algo.gamma, self.needs.priority_exponent, ", ".join(self.algo.costs)
        if recurrence := recurrence_of(self.algo):  # Sequences keep every step's own reward.
            return ReturnSettings(
                gamma, 1, clip_rewards, exponent, recurrence.length, recurrence.burn_in, costs
            )
        return ReturnSettings(gamma, self.needs.n_step, clip_rewards, exponent, limits=costs)


def _writer(make: Callable[..., Writer], needs: ReplayNeeds, actor: WriterContext) -> Writer:
    return make(prioritize=actor.prioritize if needs.actor_priorities else None)


def _hindsight_writer(task: Task, needs: ReplayNeeds, gamma: float, actor: WriterContext) -> Writer:
    assert isinstance(actor.envs, LoopedEnvs)
    rules = GoalRules(actor.envs.envs[0], task)
    return _writer(partial(HindsightWriter, task, rules, needs.n_step, gamma, actor.seed), needs, actor)
