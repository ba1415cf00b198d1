"""The data path of off-policy algorithms: n-step transitions, in sharded prioritized replay."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from paceline.actors.hindsight import FRAMES_PER_ROW, GOALS_PER_STEP, HindsightWriter
from paceline.actors.sequences import SequenceWriter
from paceline.actors.transitions import TransitionWriter
from paceline.buffers.dataset_feeds import DatasetFeed, MixedFeed
from paceline.buffers.feeds import ReplayFeed, ShardLink
from paceline.buffers.growth import Growth
from paceline.buffers.layout import ShardLayout
from paceline.buffers.limiter import RateLimiter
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
from paceline.platform.data_paths.base import (
    MAX_ROLLOUT,
    MIN_ROLLOUT,
    DataPath,
    ReturnSettings,
    WriterContext,
)

MAX_GROUP_BYTES = 64 << 20
BURN_IN = 8
# `replay.growth` applies only once replay holds this many warm-ups, and this many transitions.
GROWTH_MIN_WARM_UPS, GROWTH_MIN_TRANSITIONS = 4, 4000


@dataclass(frozen=True)
class ReplayPath(DataPath):
    """Actors write transitions to the shards, and the learner draws `replay.ratio` samples for each."""

    max_chunks_per_grant = math.inf
    publishing_share = 0.02
    warms_up = True

    needs: ReplayNeeds

    def writer_factory(self) -> Callable[[WriterContext], Writer]:
        if self.replay.hindsight:
            return partial(_hindsight_writer, self.task, self.needs, self.algo.gamma)
        return partial(_writer, self._plain_writer, self.needs)

    def dataset_writer(self) -> Writer:
        return self._plain_writer()

    @property
    def _plain_writer(self) -> Callable[..., Writer]:
        sizes = self.algo.gamma, self.task.frame_stack, self.compressed_fields
        if recurrence := recurrence_of(self.algo):
            return partial(SequenceWriter, recurrence, *sizes)
        return partial(TransitionWriter, self.needs, *sizes)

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
            recurrence,
            frames_per_row,
        )

    def make_feed(
        self, link: ShardLink, seed: int, peers: PeerLink | None, dataset: Transitions | None = None
    ) -> Feed:
        draws = self._draws(peers.count if peers else 1)
        recorded = min(max(1, round(draws * self.data.share)), draws - 1) if dataset else 0
        sampler = ShardedSampler(self.replay.shards, draws - recorded, seed)
        own = ReplayFeed(self.task, self.needs, sampler, link, self.group_batches, self._steps_per_draw)
        feed: Feed = SharedReplayFeed(own, peers) if peers else own
        if dataset is None:
            return feed
        addition = DatasetFeed(self.task, dataset, recorded, self.group_batches, derive_seed(seed, "dataset"))
        return MixedFeed(feed, addition, self.algo.batch_size)

    def _draws(self, learners: int) -> int:
        """Returns the transitions or sequences in one learner's share of a batch."""
        return self.algo.batch_size // self._steps_per_draw // learners

    @property
    def _steps_per_draw(self) -> int:
        return recurrence.length if (recurrence := recurrence_of(self.algo)) else 1

    def make_limiter(self) -> RateLimiter:
        return RateLimiter(self.replay.ratio, max(1, self.replay.warmup), self.group_samples)

    def choose_sizes(self, given: frozenset[str]) -> None:
        self._choose_memory(None, BURN_IN)
        if "replay.capacity" in given and "replay.warmup" not in given:
            self.replay.warmup = min(self.replay.warmup, self.replay.capacity)
        if "algo.batch_size" not in given:
            self.algo.batch_size += -self.algo.batch_size % (self.learner.count * self._steps_per_draw)
        if "learner.group" not in given:
            fitting = MAX_GROUP_BYTES // (self.algo.batch_size * self.task.sample_bytes)
            self.learner.group = max(1, min(self.learner.group, fitting))
        if "actors.rollout" not in given:
            # A chunk earns about one group of updates, so that neither side's calls dominate.
            steps = self.group_samples / (self.replay.ratio or 1)
            self.actors.rollout = min(MAX_ROLLOUT, max(MIN_ROLLOUT, round(steps / self.columns)))

    def check(self) -> None:
        replay = self.replay
        if recurrence_of(self.algo):
            self._check_sequences()
        if self.algo.batch_size % self.learners:
            raise UsageError(
                f"The learners take equal shares of a batch, so algo.batch_size ({self.algo.batch_size}) "
                f"must be a multiple of learner.count ({self.learners}). Change either."
            )
        if self.data.path and self.actors.count and (self._draws(self.learners) < 2 or self.data.share == 1):
            raise UsageError(
                "Each batch must have room for both data.path and replay. Lower data.share below 1, or raise "
                "algo.batch_size. To train on the dataset alone, set actors.count=0."
            )
        if replay.capacity < max(replay.warmup, replay.shards):
            raise UsageError(
                f"replay.capacity ({replay.capacity}) is less than replay.warmup ({replay.warmup}) or "
                f"replay.shards ({replay.shards}). Raise the capacity."
            )

    def _check_sequences(self) -> None:
        if self.algo.batch_size % (self._steps_per_draw * self.learners):
            learners = f" times learner.count ({self.learners})" if self.learners > 1 else ""
            raise UsageError(
                f"algo.batch_size ({self.algo.batch_size}) counts the steps of whole sequences, so it must "
                f"be a multiple of algo.sequence_length ({self._steps_per_draw}){learners}. Change either."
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
        gamma, exponent = self.algo.gamma, self.needs.priority_exponent
        if recurrence := recurrence_of(self.algo):  # Sequences keep every step's own reward.
            return ReturnSettings(gamma, 1, clip_rewards, exponent, recurrence.length, recurrence.burn_in)
        return ReturnSettings(gamma, self.needs.n_step, clip_rewards, exponent)


def _writer(make: Callable[..., Writer], needs: ReplayNeeds, actor: WriterContext) -> Writer:
    return make(prioritize=actor.policy.priorities if needs.actor_priorities else None)


def _hindsight_writer(task: Task, needs: ReplayNeeds, gamma: float, actor: WriterContext) -> Writer:
    assert isinstance(actor.envs, LoopedEnvs)
    rules = GoalRules(actor.envs.envs[0], task)
    return _writer(partial(HindsightWriter, task, rules, needs.n_step, gamma, actor.seed), needs, actor)
