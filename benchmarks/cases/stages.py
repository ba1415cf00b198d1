"""The CPU cost of a transition and of a broadcast at each stage, for `apex_atari` through real Ray."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks import steady
from benchmarks.measurement import Budget
from benchmarks.report import Row
from paceline.buffers.sharding import ShardedSampler
from paceline.core.compression import decompress_steps
from paceline.platform.runtimes.assembly import actor_factory, learner_factory
from paceline.platform.runtimes.ray.cluster import ray_session
from paceline.platform.runtimes.ray.shard_worker import ShardWorker
from paceline.platform.runtimes.resources import keep_freed_memory, limit_threads

PEERS = ()
OVERRIDES = (
    "experiment=apex_atari",
    "actors.count=1",
    "replay.shards=1",
    "replay.capacity=5000",
    "replay.warmup=0",
)


class TimedShard(ShardWorker):
    def clock(self) -> float:
        return time.process_time()


def run(budget: Budget) -> list[Row]:
    import ray

    plan = steady.plan_for(*OVERRIDES)
    limit_threads(1)
    keep_freed_memory()
    with ray_session(plan):
        shard = ray.remote(TimedShard).remote(ray.get_runtime_context().get_node_id())
        ray.get(shard.setup.remote(plan.data_path.shards.settings(0, 0, plan.seeds, math.inf)))

        def cost(work: Callable[[], Any], rounds: int, items: int = 1) -> np.ndarray:
            """Microseconds an item, here and in the shard, after as many rounds unmeasured."""
            clocks = []
            for _half in range(2):
                for _ in range(rounds):
                    work()
                clocks.append(np.array([time.process_time(), ray.get(shard.clock.remote())]))
            return 1e6 * (clocks[1] - clocks[0]) / rounds / items

        actors = actor_factory(plan)
        trainer, actor = learner_factory(plan).make_trainer(), actors.make_actor(0, actors.make_envs())
        actor.load(trainer.weights(0)._replace(version=1))
        chunks, batch_size = [], plan.config.algo.batch_size
        acting, _ = cost(lambda: chunks.append(actor.collect()[0]), 4, plan.data_path.chunk_steps)
        senders = iter(range(1000))  # a shard would not store one sender's frames twice

        def deliver() -> None:
            ray.get(shard.add.remote(chunks[-1]._replace(sender=str(next(senders)))))

        sending, adding = cost(deliver, 30, plan.data_path.chunk_steps)
        sampler = ShardedSampler(1, batch_size, 0)

        def fetch() -> None:
            requests = sampler.requests(1)
            replies = [ray.get(shard.exchange.remote(requests[0]))]
            sampler.note_masses(replies)
            if group := sampler.merge(requests, replies, 0.4):
                decompress_steps(group, plan.task)

        merging, sampling = cost(fetch, 10, batch_size)
        publishing, _ = cost(lambda: ray.put(trainer.weights(0)), 10)
        reference = ray.put(trainer.weights(0))
        loading, _ = cost(lambda: actor.load(ray.get(reference)), 10)
        calling, _ = cost(lambda: shard.status.remote().future().result(), 300)
    megabytes = sum(array.nbytes for array in trainer.weights(0).arrays.values()) / 1e6
    costs = {
        "Actor: emulating, acting and prioritizing a transition": acting,
        "Actor: sending a transition": sending,
        "Shard: storing a transition": adding,
        "Shard: drawing and sending a sample": sampling,
        "Learner: receiving, merging and decoding a sample": merging,
        f"Learner: publishing {megabytes:.0f} MB of weights": publishing,
        "Actor: loading them": loading,
        "Driver: one call": calling,
    }
    return [Row(f"{name}, CPU µs", f"{microseconds:,.0f}") for name, microseconds in costs.items()]
