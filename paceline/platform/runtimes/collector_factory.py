"""The factory of collectors, with which a learner steps a batched simulator of its own."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

from paceline.core.protocols import Collector
from paceline.core.seeding import Seeds
from paceline.envs.source import EnvSource
from paceline.envs.spaces import Codec
from paceline.platform.data_paths.base import DataPath
from paceline.platform.runtimes.shard import Shard


@dataclass(frozen=True)
class CollectorFactory:
    """Builds each learner's simulator, the policy that shares its module, and its replay."""

    path: DataPath
    source: EnvSource
    codec: Codec
    clip_rewards: bool
    seeds: Seeds

    def make(
        self, index: int, generation: int, device: str, make_shard: Callable[[], Shard]
    ) -> tuple[Collector, list[Shard]]:
        """Returns the collector, and the shard that saves and loads its replay if it has any."""
        from paceline.actors.colocated.stream import StreamSettings, TensorStream
        from paceline.learners.common.policy import TorchPolicy
        from paceline.learners.common.shared_policy import SharedPolicy

        path, task = self.path, self.path.task
        seeds = {name: self.seeds.derive(name, index, generation) for name in ("env", "explorer", "sampler")}
        policy = path.algo.make_policy(task)
        assert isinstance(policy, TorchPolicy)
        shared = SharedPolicy(policy, path.actors.envs, seeds["explorer"], device)
        settings = StreamSettings(
            task,
            self.codec,
            path.actors.rollout,
            self.source.totals,
            self.clip_rewards,
            path.algo.clips_inputs,
            path.algo.costs,
        )
        with ExitStack() as unless_built:
            simulator = unless_built.enter_context(self.source.make_batched(path.actors.envs))
            stream = TensorStream(index, simulator, shared, settings, device)
            stream.reset(seeds["env"])
            collector, replay = path.make_collector(stream, seeds["sampler"], device)
            unless_built.pop_all()
        if replay is None:
            return collector, []
        shard = make_shard()
        shard.hold(replay, task.sample_bytes)
        return collector, [shard]
