"""A checked config, and the pieces built from it. Both runtimes get theirs here."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from paceline.actors.evaluation import Evaluation, EvaluationLimit, RandomPolicy
from paceline.actors.rollout import RolloutActor
from paceline.actors.rollout_writer import RolloutWriter
from paceline.actors.stream import StepStream
from paceline.actors.transitions import TransitionWriter
from paceline.buffers.growth import Growth
from paceline.buffers.limiter import RateLimiter
from paceline.buffers.queue import RolloutQueue
from paceline.core.algorithm import Algorithm, QueueNeeds, ReplayNeeds
from paceline.core.compression import compressible_fields
from paceline.core.data import Weights
from paceline.core.protocols import Explorer, Policy, Writer
from paceline.core.seeding import derive_seed
from paceline.core.task import Task
from paceline.envs.actions import integer_choices_for
from paceline.envs.source import EnvSource
from paceline.envs.spaces import Codec
from paceline.envs.vector import Envs, LoopedEnvs, NativeEnvs
from paceline.platform.config.schema import Config
from paceline.platform.config.secrets import hide_secrets
from paceline.platform.runtimes.scheduling.settings import SchedulerSettings
from paceline.platform.runtimes.shard import ShardSettings

if TYPE_CHECKING:
    from paceline.learners.execution.trainer import Trainer

MAX_EVALUATION_ENVS = 10
WARM_UPS_KEPT, LEAST_KEPT = 4, 4000
MAX_RECORDED_OUTPUT_BYTES = 4 << 20


def make_codec(algo: Algorithm, spaces: tuple[gym.Space, gym.Space]) -> Codec:
    return Codec(*spaces, integer_choices_for(algo.action_kinds))


@dataclass
class Plan:
    config: Config
    source: EnvSource
    training_source: EnvSource
    spaces: tuple[gym.Space, gym.Space]
    """The environment's observations and actions."""
    task: Task
    given: frozenset[str] = frozenset()
    """The keys whose values were not left to be chosen automatically."""
    resumes: int = 0
    """How often the run has been resumed, so that fresh actors and shards get fresh random streams."""

    def settings(self) -> dict[str, Any]:
        """The config as it may be saved or shown."""
        return hide_secrets(asdict(self.config))

    def seed(self, *path: str | int) -> int:
        return derive_seed(self.config.seed, self.resumes, *path)

    @property
    def codec(self) -> Codec:
        return make_codec(self.config.algo, self.spaces)

    @property
    def replay_needs(self) -> ReplayNeeds | None:
        """None for an on-policy algorithm."""
        needs = self.config.algo.buffer()
        return needs if isinstance(needs, ReplayNeeds) else None

    @property
    def lag_window(self) -> int | None:
        """If actors wait for new weights: how many batches may be collected and not yet trained on."""
        needs = self.config.algo.buffer()
        return (needs.max_lag or 0) + 1 if isinstance(needs, QueueNeeds) and needs.pause_actors else None

    @property
    def shards(self) -> int:
        return self.config.replay.shards if self.replay_needs else 0

    @property
    def compressed_fields(self) -> tuple[str, ...]:
        return compressible_fields(self.task) if self.config.replay.compress else ()

    @property
    def chunk_steps(self) -> int:
        return self.config.actors.rollout * self.config.actors.envs

    @property
    def group_batches(self) -> int:
        """The updates that one call to the learner makes."""
        if self.replay_needs:
            return self.config.learner.group
        return max(1, self.chunk_steps // self.config.algo.batch_size)

    @property
    def batch_bytes(self) -> int:
        return self.config.algo.batch_size * self.task.sample_bytes

    @property
    def batch_output_bytes(self) -> int:
        return 4 * self.config.algo.batch_size * self.config.algo.count_outputs(self.task)

    def shard_capacity(self, index: int) -> int:
        return len(range(index, self.config.replay.capacity, self.shards))

    def shard_settings(self, index: int, generation: int, block_bytes: float) -> ShardSettings:
        assert self.replay_needs
        replay = self.config.replay
        seed, exponent = self.seed("shard", index, generation), self.replay_needs.priority_exponent
        return ShardSettings(
            self.task,
            self.shard_capacity(index),
            exponent,
            seed,
            generation,
            self.compressed_fields,
            block_bytes,
            Growth(replay.growth, max(WARM_UPS_KEPT * replay.warmup, LEAST_KEPT) // self.shards),
        )

    def scheduler_settings(self) -> SchedulerSettings:
        config = self.config
        return SchedulerSettings(
            actors=config.actors.count,
            shards=self.shards,
            chunk_steps=self.chunk_steps,
            actors_pause=self.lag_window is not None,
            evaluates=config.eval.every is not None,
            actor_timeout=config.actors.timeout,
            evaluator_timeout=MAX_EVALUATION_ENVS * config.actors.timeout,
            timeout=config.runtime.timeout,
            max_restarts=config.runtime.max_restarts,
        )

    def shard_turn(self, actor: int, chunks_sent: int) -> int:
        """An actor's chunks go to shard `turn % shards`.

        It stays a while, since moving stores a few frames twice, but not so long that shards age unevenly.
        """
        stay = min(1024 * self.config.actors.envs, self.config.replay.capacity // max(1, self.shards) // 8)
        return actor + chunks_sent // max(1, stay // self.chunk_steps)

    def make_limiter(self) -> RateLimiter:
        group = self.group_batches * self.config.algo.batch_size
        if self.replay_needs:
            return RateLimiter(self.config.replay.ratio, max(1, self.config.replay.warmup), group)
        return RateLimiter(1.0, 0, group, self.lag_window)

    def make_queue(self) -> RolloutQueue:
        actors, max_lag = self.config.actors, self.config.algo.buffer().max_lag
        if max_lag is None:  # twice what builds up when every actor and the limiter's slack are full
            max_lag = 2 * (actors.count + 3) * self.group_batches
        return RolloutQueue(self.config.algo.batch_size // actors.rollout, max_lag)

    def make_trainer(self) -> "Trainer":
        from paceline.learners.execution.trainer import Trainer, choose_device

        config, device = self.config, choose_device(self.config.learner.device)
        graph = config.learner.graph
        if graph is None:  # On the CPU, large tensors gain nothing, and a recording would keep them all.
            large = self.task.has_screen or self.batch_output_bytes > MAX_RECORDED_OUTPUT_BYTES
            graph = not config.algo.encoder and (device == "cuda" or not large)
        learner = config.algo.make_learner(self.task, config.seed, device)
        return Trainer(learner, device, graph=graph, bf16=config.learner.bf16)

    def make_envs(self) -> Envs:
        count = self.config.actors.envs
        if self.config.env.native_vector:
            return NativeEnvs(self.source.make_vector(count), self.codec)
        return self._loop_over([self.training_source.make() for _ in range(count)])

    def _loop_over(self, envs: list[gym.Env]) -> LoopedEnvs:
        """Their own spaces count, since `env.eval_kwargs` and wrappers may change the bounds of actions."""
        return LoopedEnvs(
            envs, make_codec(self.config.algo, (envs[0].observation_space, envs[0].action_space))
        )

    @property
    def _saturates(self) -> bool:
        """Whether every network input is clipped, so that an infinite one does no harm."""
        return self.config.algo.normalize_observations and self.task.revision > 1

    def make_actor(self, index: int, envs: Envs, generation: int = 0) -> RolloutActor:
        config, count, policy = self.config, self.config.actors.envs, self.config.algo.make_policy(self.task)
        seeds = [self.seed("env", index, generation, i) for i in range(count)]
        ranks = (index * count + np.arange(count)) / max(1, config.actors.count * count - 1)
        return RolloutActor(
            index,
            f"{self.resumes}-{index}-{generation}",
            StepStream(envs, seeds, self.task.frame_stack, f"actor {index}", self._saturates),
            policy,
            Explorer(np.random.default_rng(self.seed("explorer", index, generation)), ranks),
            config.actors.rollout,
            self._make_writer(policy),
            clip_rewards=config.env.clip_rewards,
        )

    def _make_writer(self, policy: Policy) -> Writer:
        needs, compressed = self.replay_needs, self.compressed_fields
        if needs is None:  # Inline, a rollout would only be decoded again at once.
            return RolloutWriter(self.task, compressed if self.config.runtime.name == "ray" else ())
        prioritize = policy.priorities if needs.actor_priorities else None
        return TransitionWriter(needs, self.config.algo.gamma, self.task.frame_stack, compressed, prioritize)

    def make_evaluation_envs(self, episodes: int, **kwargs: Any) -> list[gym.Env]:
        """`kwargs` are for the first one alone."""
        source = self.source.with_kwargs({**self.source.family.eval_kwargs, **self.config.env.eval_kwargs})
        sources = [source.with_kwargs(kwargs), *[source] * (min(episodes, MAX_EVALUATION_ENVS) - 1)]
        return [EvaluationLimit(source.make(), self.config.eval.max_steps) for source in sources]

    def make_evaluation(
        self, envs: list[gym.Env], weights: Weights | None, episodes: int, seed: int
    ) -> Evaluation:
        """With no weights, the policy acts at random."""
        seeds = [derive_seed(seed, i) for i in range(len(envs))]
        stream = StepStream(
            self._loop_over(envs), seeds, self.task.frame_stack, "the evaluator", self._saturates
        )
        if weights is None:
            return Evaluation(stream, RandomPolicy(self.task, seed).act, episodes)
        policy = self.config.algo.make_policy(self.task)
        policy.load(weights)
        return Evaluation(stream, policy.act, episodes)
