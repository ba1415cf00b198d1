"""The data paths on which each learner steps a batched simulator of its own, and no actor is started."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from paceline.buffers.feeds import ShardLink
from paceline.buffers.layout import ShardLayout
from paceline.buffers.limiter import RateLimiter
from paceline.buffers.records import RowFormat
from paceline.core.data import Transitions
from paceline.core.errors import UsageError
from paceline.core.protocols import Collector, PeerLink, Writer
from paceline.core.settings import AUTO
from paceline.core.task import Task
from paceline.learners.common.on_policy.config import OnPolicyConfig
from paceline.platform.config.schema import Config
from paceline.platform.data_paths.base import MAX_ROLLOUT, DataPath, ReturnSettings, WriterContext
from paceline.platform.data_paths.off_policy import OffPolicyPath
from paceline.platform.data_paths.queue import QueuePath, divisors

if TYPE_CHECKING:
    from paceline.actors.colocated.replay import DeviceReplay
    from paceline.actors.colocated.stream import TensorStream

COPIES, ROLLOUT = 1024, 24
LARGEST_BATCH, UPDATES_PER_STEP = 8192, 2  # FlashSAC makes two updates for each step of all its copies.
STEPS_PER_COPY = {"run.steps": 1000 * ROLLOUT, "eval.every": 100 * ROLLOUT}
STORED_PER_COPY = {"replay.warmup": 32, "replay.capacity": 512}


def count_simulators(config: Config) -> int:
    return config.learner.count if config.runtime.name == "ray" else 1


def usual_copies(config: Config) -> int:
    """Returns the copies in each simulator. They are fewer if a given batch would leave rollouts short."""
    if config.algo.batch_size == AUTO or not isinstance(config.algo, OnPolicyConfig):
        return COPIES
    steps = max(1, config.algo.batch_size // count_simulators(config))
    rollout = ROLLOUT if config.actors.rollout == AUTO else config.actors.rollout
    return divisors(steps, max(1, steps // rollout))[-1]


def colocated_defaults(config: Config, task: Task, usual: dict[str, Any]) -> dict[str, Any]:
    """Returns the `usual` sizes, which are for a few environments, as they suit so many copies."""
    copies, batch_size = config.actors.envs * count_simulators(config), config.algo.batch_size
    per_copy = STEPS_PER_COPY | ({} if task.images else STORED_PER_COPY)
    sizes = {key: max(usual[key] or 0, each * copies) for key, each in per_copy.items()}
    if isinstance(config.algo, OnPolicyConfig):
        return sizes
    if batch_size == AUTO:
        batch_size = max(usual["algo.batch_size"], min(2 * copies, LARGEST_BATCH))
    ratio = min(usual["replay.ratio"] or math.inf, UPDATES_PER_STEP * batch_size / copies)
    return sizes | {"algo.batch_size": batch_size, "replay.ratio": ratio}


@dataclass(frozen=True)
class ColocatedPath(DataPath):
    """In each call, a learner takes `actors.rollout` steps in every copy, and then trains."""

    label = writer_kind = "colocated"
    actors_mostly_idle = True

    @property
    def collectors(self) -> int:
        return self.learners

    def writer_factory(self) -> Callable[[WriterContext], Any]:
        return _no_actors

    def make_feed(
        self, link: ShardLink, seed: int, peers: PeerLink | None, dataset: Transitions | None = None
    ) -> Any:
        raise NotImplementedError("The collector is the feed.")


@dataclass(frozen=True)
class ColocatedQueuePath(ColocatedPath, QueuePath):
    """One rollout of every learner's simulator is one batch."""

    def make_collector(self, stream: "TensorStream", seed: int, device: str) -> tuple[Collector, None]:
        from paceline.actors.colocated.collectors import RolloutCollector

        return RolloutCollector(stream), None

    def make_limiter(self) -> RateLimiter:
        return RateLimiter(None, 0, self.group_samples)

    def _choose_batch_and_rollout(self, given: frozenset[str]) -> None:
        actors, algo, copies = self.actors, self.algo, self.actors.envs * self.learners
        if "actors.rollout" not in given:
            actors.rollout = max(1, algo.batch_size // copies) if "algo.batch_size" in given else ROLLOUT
        if "algo.batch_size" not in given:
            algo.batch_size = actors.rollout * copies

    def check(self) -> None:
        if self.algo.batch_size != (steps := self.learners * self.chunk_steps):
            raise UsageError(
                f"With actors.colocate, a batch is actors.rollout ({self.actors.rollout}) steps of "
                f"{self.learners * self.actors.envs} copies, which makes {steps} and not "
                f"algo.batch_size={self.algo.batch_size}. Leave out algo.batch_size."
            )
        self._check_rollouts()


@dataclass(frozen=True)
class ColocatedReplayPath(ColocatedPath, OffPolicyPath):
    """Each learner keeps an equal part of replay on its device, and draws its share of a batch from that."""

    @property
    def shards(self) -> ShardLayout:
        each = math.ceil(self.replay.capacity / self.learners)
        rows = RowFormat(None, 2 * self.task.frame_stack, len(self.algo.costs))  # Both stacks are kept whole.
        return ShardLayout(self.task, (each,) * self.learners, self.needs.priority_exponent, rows=rows)

    def make_collector(
        self, stream: "TensorStream", seed: int, device: str
    ) -> "tuple[Collector, DeviceReplay]":
        from paceline.actors.colocated.collectors import Pacing, ReplayCollector
        from paceline.actors.colocated.replay import DeviceReplay

        capacity, exponent = self.shards.capacities[0], self.needs.priority_exponent
        ring = DeviceReplay(self.task, capacity, exponent, seed, device, len(self.algo.costs))
        warmup = max(1, math.ceil(self.replay.warmup / self.learners))
        pacing = Pacing(self._draws, self.group_batches, self.replay.ratio, warmup)
        return ReplayCollector(stream, ring, self.needs, self.algo.gamma, pacing), ring

    def make_limiter(self) -> RateLimiter:
        """The collectors keep the ratio, so this only counts the warm-up."""
        return RateLimiter(None, max(1, self.replay.warmup), self.group_samples)

    def choose_sizes(self, given: frozenset[str]) -> None:
        super().choose_sizes(given)
        if "replay.warmup" not in given:
            self.replay.warmup = min(self.replay.warmup, self.replay.capacity)
        if "actors.rollout" not in given:  # A rollout earns about one group of updates.
            steps = self.group_samples / (self.replay.ratio or 1) / (self.actors.envs * self.learners)
            self.actors.rollout = min(MAX_ROLLOUT, max(1, round(steps)))

    def check(self) -> None:
        super().check()
        if self.replay.capacity < self.replay.warmup:
            raise UsageError(
                f"replay.capacity ({self.replay.capacity}) is less than replay.warmup "
                f"({self.replay.warmup}). Raise the capacity."
            )

    def stored_returns(self, clip_rewards: bool) -> ReturnSettings:
        needs, costs = self.needs, ", ".join(self.algo.costs)
        return ReturnSettings(
            self.algo.gamma,
            needs.n_step,
            clip_rewards,
            needs.priority_exponent,
            limits=costs,
            colocation=True,
        )


def _no_actors(_: WriterContext) -> Writer:
    raise NotImplementedError("A colocated run has no actors.")
