"""The factory of rollout actors. It is apart from the others so that an actor's process imports little."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from paceline.actors.acting import Acting
from paceline.actors.central.client import PolicyClient
from paceline.actors.central.stepper import OverlappingStepper
from paceline.actors.central.wire import ServerAddress
from paceline.actors.remote.actor import CalledActor
from paceline.actors.rollout import RolloutActor
from paceline.actors.stepper import LocalStepper, Stepper
from paceline.actors.stream import StepStream
from paceline.core.algorithm import Algorithm
from paceline.core.protocols import Explorer, Policy, Writer
from paceline.core.seeding import Seeds
from paceline.core.task import PREVIOUS, Task
from paceline.core.teams import policy_for
from paceline.envs.codecs import CodecRules
from paceline.envs.config import EnvConfig
from paceline.envs.curriculum import Curriculum
from paceline.envs.source import EnvSource
from paceline.envs.spaces import Codec
from paceline.envs.vector import Envs, NativeEnvs
from paceline.platform.config.schema import ActorsConfig
from paceline.platform.data_paths.base import WriterContext


@dataclass(frozen=True)
class ActorFactory:
    """Builds the rollout actors, each with its environments, its writer, and a policy or a link to one."""

    algo: Algorithm | None
    """The algorithm, or None if policy servers run it. A user's algorithm or encoder would import torch."""
    task: Task
    actors: ActorsConfig
    env: EnvConfig
    source: EnvSource
    codec: Codec | None
    """The codec of a single environment, which its native vector must match."""
    rules: CodecRules
    clips_inputs: bool
    curriculum: Curriculum
    """The runtime keeps this process's copy informed of the run's step count."""
    make_writer: Callable[[WriterContext], Writer]
    chunks_per_store: int
    seeds: Seeds
    costs: tuple[str, ...]
    """The names of the costs that travel behind each reward."""
    for_replay: bool
    """Whether the steps go to replay, which cannot use a time-out whose last observation is lost."""
    gateway: ServerAddress | None
    """Where the calls come from, with `env=remote`."""

    def make_envs(self, count: int | None = None) -> Envs:
        count = count or self.actors.envs
        if self.env.native_vector:
            simulator, totals = self.source.make_batched(count), self.source.totals
            return NativeEnvs(
                simulator, self.codec, totals, self.costs, stagger=True, for_replay=self.for_replay
            )
        return self.rules.loop_over(
            [self.curriculum.wrap(self.source.make()) for _ in range(count)], self.costs
        )

    def make_actor(self, index: int, envs: Envs, generation: int = 0) -> RolloutActor:
        """`generation` counts the actor's replacements, each of which gets new random streams."""
        assert self.algo
        policy = policy_for(self.algo, self.task)
        stream = self._stream(envs, range(self.actors.envs), index, generation, f"actor {index}")
        rng = np.random.default_rng(self.seeds.derive("explorer", index, generation))
        stepper = LocalStepper(stream, policy, Explorer(rng, self._ranks(index)))
        return self._assemble(index, generation, stepper, policy)

    def make_light_actor(self, index: int, client: PolicyClient, generation: int = 0) -> RolloutActor:
        """Returns an actor that gets its actions from a policy server."""
        parts = 1 if self.source.batched else min(2, self.actors.envs)  # A simulator cannot be halved.
        halves = np.array_split(np.arange(self.actors.envs), parts)
        names = f"actor {index}", f"actor {index}'s second half"
        streams = [
            self._stream(self.make_envs(len(members)), members.tolist(), index, generation, name)
            for members, name in zip(halves, names, strict=False)
        ]
        return self._assemble(
            index, generation, OverlappingStepper(streams, client, self._ranks(index)), client
        )

    def make_called_actor(self, index: int, generation: int = 0) -> CalledActor:
        """Returns an actor that has no environments, and answers the simulators that call in."""
        assert self.algo and self.gateway
        policy = policy_for(self.algo, self.task)
        context = WriterContext(policy.prioritize, None, self.seeds.derive("writer", index, generation))
        return CalledActor(
            index,
            self._sender(index, generation),
            self.gateway,
            Acting(policy, self.task),
            self.rules.actions,
            partial(self.make_writer, context),
            (self.actors.rollout, self.actors.envs),
            np.random.default_rng(self.seeds.derive("explorer", index, generation)),
            self.env.clip_rewards,
        )

    def store_number(self, actor: int, chunks_sent: int) -> int:
        """Returns a number that, modulo the number of stores, says which one gets an actor's next chunk."""
        return actor + chunks_sent // self.chunks_per_store

    def _stream(
        self, envs: Envs, members: Sequence[int], index: int, generation: int, name: str
    ) -> StepStream:
        seeds = [
            self.seeds.derive("env", index, generation, i) for i in members for _ in range(self.task.agents)
        ]
        return StepStream(
            envs, seeds, self.task.frame_stack, name, self.clips_inputs, self.task.fields.get(PREVIOUS)
        )

    def _ranks(self, index: int) -> np.ndarray:
        envs = self.actors.envs
        return (index * envs + np.arange(envs).repeat(self.task.agents)) / max(
            1, self.actors.count * envs - 1
        )

    def _sender(self, index: int, generation: int) -> str:
        return f"{self.seeds.resumes}-{index}-{generation}"

    def _assemble(
        self, index: int, generation: int, stepper: Stepper, policy: Policy | PolicyClient
    ) -> RolloutActor:
        sender, seed = self._sender(index, generation), self.seeds.derive("writer", index, generation)
        writer = self.make_writer(WriterContext(policy.prioritize, stepper.streams[0].envs, seed))
        return RolloutActor(
            index, sender, stepper, self.actors.rollout, writer, clip_rewards=self.env.clip_rewards
        )
