"""The factories that build each kind of worker. A factory is sent to the worker's process and runs there."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from paceline.actors.evaluation import Evaluation, EvaluationLimit, RandomPolicy
from paceline.actors.rollout import RolloutActor
from paceline.actors.stream import StepStream
from paceline.buffers.feeds import ShardLink
from paceline.core.algorithm import Algorithm
from paceline.core.data import Weights
from paceline.core.protocols import Explorer, Feed
from paceline.core.seeding import Seeds, derive_seed
from paceline.core.stateless import as_policy
from paceline.core.task import Task
from paceline.envs.config import EnvConfig
from paceline.envs.source import EnvSource
from paceline.envs.spaces import Codec
from paceline.envs.vector import Envs, LoopedEnvs, NativeEnvs
from paceline.platform.config.schema import EvalConfig, LearnerConfig
from paceline.platform.data_paths.base import DataPath
from paceline.platform.planning.memory import batch_output_bytes
from paceline.platform.planning.plan import make_codec

if TYPE_CHECKING:
    from paceline.learners.execution.trainer import Trainer

MAX_EVALUATION_ENVS = 10
MAX_RECORDED_OUTPUT_BYTES = 4 << 20
MAX_LEARNER_THREADS = 8
# A thread that gets fewer multiply-adds than this in a forward pass costs more time than it saves.
WORK_PER_THREAD = 8e6


@dataclass(frozen=True)
class ActorFactory:
    """Builds the rollout actors, each with its environments, its policy and its writer."""

    path: DataPath
    env: EnvConfig
    source: EnvSource
    codec: Codec
    seeds: Seeds

    def make_envs(self) -> Envs:
        count = self.path.actors.envs
        if self.env.native_vector:
            return NativeEnvs(self.source.make_vector(count), self.codec)
        return _loop_over([self.source.make() for _ in range(count)], self.path.algo)

    def make_actor(self, index: int, envs: Envs, generation: int = 0) -> RolloutActor:
        """`generation` counts the actor's replacements, each of which gets new random streams."""
        algo, task, actors = self.path.algo, self.path.task, self.path.actors
        policy = as_policy(algo.make_policy(task))
        seeds = [self.seeds.derive("env", index, generation, i) for i in range(actors.envs)]
        ranks = (index * actors.envs + np.arange(actors.envs)) / max(1, actors.count * actors.envs - 1)
        return RolloutActor(
            index,
            f"{self.seeds.resumes}-{index}-{generation}",
            StepStream(envs, seeds, task.frame_stack, f"actor {index}", _clips_inputs(algo)),
            policy,
            Explorer(np.random.default_rng(self.seeds.derive("explorer", index, generation)), ranks),
            actors.rollout,
            self.path.make_writer(policy),
            clip_rewards=self.env.clip_rewards,
        )


@dataclass(frozen=True)
class LearnerFactory:
    """Builds the learner and its feed."""

    path: DataPath
    settings: LearnerConfig
    seeds: Seeds

    def make_trainer(self) -> "Trainer":
        from paceline.learners.execution.trainer import Trainer, choose_device

        algo, task, device = self.path.algo, self.path.task, choose_device(self.settings.device)
        graph = self.settings.graph
        # On the CPU, recording gains nothing with large tensors, and would keep them all in memory.
        if graph is None:
            large = task.has_screen or batch_output_bytes(self.path) > MAX_RECORDED_OUTPUT_BYTES
            graph = not algo.encoder and (device == "cuda" or not large)
        learner = algo.make_learner(task, self.seeds.run_seed, device)
        return Trainer(learner, device, graph=graph, bf16=self.settings.bf16)

    def make_feed(self, link: ShardLink) -> Feed:
        return self.path.make_feed(link, self.seeds.derive("sampler"))

    def choose_threads(self) -> int:
        """Returns how many threads the learner should compute with on this machine."""
        if self.settings.threads:
            return self.settings.threads
        cores = min(
            MAX_LEARNER_THREADS, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
        )
        work = self.path.algo.batch_size * sum(width**2 for width in self.path.algo.hidden)
        available = cores if self.path.actors_mostly_idle else cores - 1
        return cores if self.path.task.has_screen else max(1, min(available, int(work / WORK_PER_THREAD)))


@dataclass(frozen=True)
class EvaluationFactory:
    """Builds evaluations, and the environments that they are played in."""

    algo: Algorithm
    task: Task
    source: EnvSource
    settings: EvalConfig
    records_video: bool
    """Whether the first episode of each evaluation is recorded as a video."""

    def make_envs(self, episodes: int, **first_kwargs: Any) -> list[gym.Env]:
        """Only the first environment gets `first_kwargs`."""
        others = [self.source] * (min(episodes, MAX_EVALUATION_ENVS) - 1)
        sources = [self.source.with_kwargs(first_kwargs), *others]
        return [EvaluationLimit(source.make(), self.settings.max_steps) for source in sources]

    def make_evaluation(
        self, envs: list[gym.Env], weights: Weights | None, episodes: int, seed: int
    ) -> Evaluation:
        """With no weights, the policy acts at random."""
        seeds, looped = [derive_seed(seed, i) for i in range(len(envs))], _loop_over(envs, self.algo)
        stream = StepStream(looped, seeds, self.task.frame_stack, "the evaluator", _clips_inputs(self.algo))
        if weights is None:
            return Evaluation(stream, RandomPolicy(self.task, seed), episodes)
        policy = as_policy(self.algo.make_policy(self.task))
        policy.load(weights)
        return Evaluation(stream, policy, episodes)


def _loop_over(envs: list[gym.Env], algo: Algorithm) -> LoopedEnvs:
    """Uses the environments' own spaces, since `env.eval_kwargs` and wrappers may change action bounds."""
    return LoopedEnvs(envs, make_codec(algo, (envs[0].observation_space, envs[0].action_space)))


def _clips_inputs(algo: Algorithm) -> bool:
    """Returns whether every network input is clipped, so that an infinite one does no harm."""
    return algo.normalize_observations and algo.revision > 1
