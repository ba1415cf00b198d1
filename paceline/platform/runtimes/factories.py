"""The factories of learners, policy servers and evaluators. Each is sent to its worker's process."""

import os
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from paceline.actors.central.server import PolicyServer
from paceline.actors.central.wire import ServerAddress
from paceline.actors.evaluation import Evaluation, EvaluationLimit, SeededEpisodes
from paceline.actors.stream import StepStream
from paceline.buffers.feeds import ShardLink
from paceline.core.algorithm import Algorithm
from paceline.core.data import Transitions, Weights
from paceline.core.protocols import Explorer, Feed, PeerLink, Policy
from paceline.core.random_policy import RandomPolicy
from paceline.core.seeding import Seeds, derive_seed
from paceline.core.task import PREVIOUS, Task
from paceline.core.teams import TeamPolicy, policy_for
from paceline.envs.codecs import CodecRules
from paceline.envs.config import Ranges
from paceline.envs.curriculum import Curriculum
from paceline.envs.rounds import Rounds
from paceline.envs.source import EnvSource
from paceline.envs.spaces import Codec
from paceline.envs.vector import Envs, NativeEnvs
from paceline.learners.execution.compiling.timing import CompileTiming
from paceline.platform.config.schema import EvalConfig, LearnerConfig
from paceline.platform.data_paths.base import DataPath
from paceline.platform.planning.memory import batch_output_bytes
from paceline.platform.runtimes.collector_factory import CollectorFactory

if TYPE_CHECKING:
    from paceline.learners.execution.trainer import Trainer

MAX_EVALUATION_ENVS = 10
# With one copy, ManiSkill runs another engine.
MIN_EVALUATION_COPIES, MAX_EVALUATION_COPIES = 2, 1024
MAX_RECORDED_OUTPUT_BYTES = 4 << 20
MAX_LEARNER_THREADS = 8
# A thread that gets fewer multiply-adds than this in a forward pass costs more time than it saves.
WORK_PER_THREAD = 8e6


@dataclass(frozen=True)
class ServerFactory:
    """Builds the policy servers."""

    algo: Algorithm
    task: Task
    max_wait: float
    seeds: Seeds

    def make_server(self, index: int, generation: int, host: str, device: str) -> tuple[PolicyServer, str]:
        """Returns the server and its device. A user's own policy, and a team, stay on the CPU."""
        policy = policy_for(self.algo, self.task)
        device = policy.move_to(device)
        rng = np.random.default_rng(self.seeds.derive("server", index, generation))
        return PolicyServer(policy, rng, host, self.max_wait), device


@dataclass(frozen=True)
class LearnerFactory:
    """Builds the learner and its feed."""

    path: DataPath
    settings: LearnerConfig
    seeds: Seeds
    compiling: CompileTiming | None
    dataset: Transitions | None = None
    collectors: CollectorFactory | None = None
    """What builds the feed if the learner steps a simulator of its own."""

    def make_trainer(self) -> "Trainer":
        from paceline.learners.common.teams import learner_for
        from paceline.learners.execution.trainer import Trainer, choose_device

        algo, task, device = self.path.algo, self.path.task, choose_device(self.settings.device)
        graph = self.settings.graph
        # On the CPU, recording gains nothing with large tensors, and would keep them all in memory.
        if graph is None:
            large = task.has_screen or batch_output_bytes(self.path) > MAX_RECORDED_OUTPUT_BYTES
            large |= bool(task.varying)  # Sets may become large, and each of their sizes has a recording.
            graph = not algo.encoder and (device == "cuda" or not large)
        learner = learner_for(algo, task, self.seeds.run_seed, device)
        trainer = Trainer(
            learner,
            device,
            graph=graph,
            compiling=self.compiling,
            bf16=self.settings.bf16,
            offline=not self.path.actors.count,
        )
        trainer.learner.may_slice = bool(self.collectors)
        return trainer

    def make_feed(self, link: ShardLink, peers: PeerLink | None = None) -> Feed:
        seed = self.seeds.derive("sampler", peers.rank) if peers else self.seeds.derive("sampler")
        return self.path.make_feed(link, seed, peers, self.dataset)

    def choose_threads(self, neighbours: int = 1) -> int:
        """Returns how many threads to compute with, on a machine that this many learners share."""
        if self.settings.threads:
            return self.settings.threads
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        cores = max(1, min(MAX_LEARNER_THREADS, cores // neighbours))
        work = self.path.algo.batch_size / self.path.learners * self.path.algo.work_per_sample
        available = cores if self.path.actors_mostly_idle else cores - 1
        return cores if self.path.task.has_screen else max(1, min(available, int(work / WORK_PER_THREAD)))


@dataclass(frozen=True)
class EvaluationFactory:
    """Builds evaluations, and the environments that they are played in."""

    algo: Algorithm
    task: Task
    rules: CodecRules
    source: EnvSource
    settings: EvalConfig
    records_video: bool
    """Whether the first episode of each evaluation is recorded as a video."""
    ranges: Ranges
    """What `env.randomize` draws, for the evaluations that ask for it."""
    gateway: ServerAddress | None = None
    """Where the episodes come from, with `env=remote`."""

    def randomized(self) -> "EvaluationFactory":
        wrappers = *self.source.wrappers, Curriculum({}, self.ranges).wrap
        return replace(self, source=replace(self.source, wrappers=wrappers))

    def make_envs(self, episodes: int, **first_kwargs: Any) -> list[Any]:
        """Returns one batched simulator, or environments that give every episode a seed of its own.

        Only the first environment gets `first_kwargs`.
        """
        if self.source.batched:
            copies = min(max(episodes, MIN_EVALUATION_COPIES), MAX_EVALUATION_COPIES)
            return [self.source.make_batched(copies)]
        others = [self.source] * (min(episodes, MAX_EVALUATION_ENVS) - 1)
        sources = [self.source.with_kwargs(first_kwargs), *others]
        return [SeededEpisodes(EvaluationLimit(source.make(), self.settings.max_steps)) for source in sources]

    def make_evaluation(
        self, envs: list[Any], weights: Weights | None, episodes: int, seed: int
    ) -> Evaluation:
        """With no weights, the policy acts at random."""
        vector, count = self._as_vector(envs)
        agents = np.size(vector.trained) // count or 1
        seeds = [derive_seed(seed, i) for i in range(count) for _ in range(agents)]
        stream = StepStream(
            vector,
            seeds,
            self.task.frame_stack,
            "the evaluator",
            self.algo.clips_inputs,
            self.task.fields.get(PREVIOUS),
        )
        policy, rng = self.make_policy(weights, seed)
        explorer = Explorer.mildest(rng, len(seeds)) if rng else None
        return Evaluation(stream, policy, episodes, explorer, agents)

    def make_policy(self, weights: Weights | None, seed: int) -> tuple[Policy, np.random.Generator | None]:
        """Also returns the generator to sample its actions with, if the evaluation is stochastic."""
        if weights is None:
            random = partial(RandomPolicy, seed=seed)
            return TeamPolicy(self.task, random) if self.task.members else random(self.task), None
        policy = policy_for(self.algo, self.task)
        policy.load(weights)
        rng = np.random.default_rng(derive_seed(seed, "actions"))
        return policy, rng if self.settings.stochastic else None

    def _as_vector(self, envs: list[Any]) -> tuple[Envs, int]:
        """Returns what `make_envs` made as one vector, with its number of environments."""
        if not self.source.batched:
            return self.rules.loop_over(envs, scoring=True), len(envs)
        (simulator,) = envs
        codec = self.rules.codec(simulator.observation_space, simulator.action_space)
        assert isinstance(codec, Codec)
        encoded = NativeEnvs(simulator, codec, self.source.totals)
        return Rounds(encoded, self.settings.max_steps), simulator.count
