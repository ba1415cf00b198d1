"""Actors without networks, and transitions in a form that can be compared with literals."""

import numpy as np

from paceline.actors.rollout import RolloutActor
from paceline.actors.rollout_writer import RolloutWriter
from paceline.actors.stepper import LocalStepper
from paceline.actors.stream import StepStream
from paceline.actors.transitions import TransitionWriter
from paceline.core.algorithm import ReplayNeeds
from paceline.core.compression import decompress_steps
from paceline.core.data import Chunk, Rows, Transitions, Weights
from paceline.core.protocols import Decision, Explorer, Policy
from paceline.core.task import VECTOR, Field, Task
from paceline.platform.runtimes.assembly import actor_factory
from tests.support.toy_envs import vectorize


class CoinPolicy(Policy):
    def decide(self, observation, state, first, explorer):
        action = explorer.rng.integers(2, size=len(first)) if explorer else np.zeros(len(first), np.int64)
        return Decision(action, {}, state)

    def prioritize(self, batch):
        return batch.observation[VECTOR][:, -1] + batch.reward


def scalar_task(stack=1):
    return Task({VECTOR: Field((1,), "float32")}, 2, True, stack)


def make_actor(
    envs, kind="looped", length=4, n_step=1, stack=1, whole_episodes=False, sender="a", seed=0, **options
):
    """γ is 0.5, so that every return is exact. With `n_step=None` the chunks are rollouts."""
    stream = StepStream(vectorize(envs, kind), [seed + i for i in range(len(envs))], stack, "actor 0")
    needs = ReplayNeeds(n_step, whole_episodes=whole_episodes)
    prioritize = CoinPolicy().prioritize if options.pop("first_priorities", False) else None
    compressed = options.pop("compressed", ())
    writer = (
        TransitionWriter(needs, 0.5, stack, compressed, prioritize)
        if n_step
        else RolloutWriter(scalar_task(stack), compressed)
    )
    explorer = Explorer(np.random.default_rng(seed), np.zeros(len(envs)))
    policy = options.pop("policy", CoinPolicy())
    actor = RolloutActor(0, sender, LocalStepper(stream, policy, explorer), length, writer, **options)
    actor.load(Weights({}, 0))
    return actor


def make_planned_actor(plan, index, generation=0):
    factory = actor_factory(plan)
    return factory.make_actor(index, factory.make_envs(), generation)


def chunks_of(actor, count):
    return [actor.collect()[0] for _ in range(count)]


def listed(batch):
    """(frames, reward, discount, next frames) for each row. Next frames are None where they do not count."""
    batch = decompress_steps(batch, scalar_task())
    columns = batch.observation[VECTOR], batch.reward, batch.discount, batch.next_observation[VECTOR]
    return [
        (frames, reward, discount, following if discount else None)
        for frames, reward, discount, following in zip(*(c.tolist() for c in columns), strict=True)
    ]


def sent(chunks):
    return sorted(row for chunk in chunks for row in listed(chunk.data.unpack()))


def everything_in(replay):
    """A uniform shard's contents: as many stratified draws as it has entries take each exactly once."""
    return replay.sample(replay.size).batch


def numbered(numbers, priorities=np.nan):
    """A chunk in which transition i goes from frame i to frame i + 1 and pays i."""
    ids = np.array(numbers)
    rows = Rows(
        ids[:, None],
        ids % 2,
        ids.astype(np.float32),
        np.ones(len(ids), np.float32),
        ids[:, None] + 1,
        np.full(len(ids), priorities, float),
    )
    frame_ids = np.union1d(ids, ids + 1)
    return Chunk(Transitions(rows, frame_ids, {VECTOR: frame_ids[:, None].astype("f4")}), len(ids), "a", 0)
