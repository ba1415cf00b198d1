"""The costs of `algo.limits` reach the learner behind their rewards, on every data path."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from paceline.buffers.records import RowFormat
from paceline.buffers.storage import Storage
from paceline.core.data import Weights, select
from paceline.core.limits import weighed
from paceline.core.recurrence import recurrence_of
from paceline.envs.vector import NativeEnvs
from paceline.platform.runtimes.assembly import actor_factory, learner_factory
from tests.support.plans import plan_for

SETTINGS = (
    f"env.id={__name__}:Meter", "algo.limits={wear:1,heat.top:2}", "runtime=inline", "algo.gamma=0.5",
    "actors.envs=1", "actors.rollout=4", "algo.hidden=[4]",
)  # fmt: skip
STEPS = [[2, 8, 0], [4, 16, 0], [6, 24, 3], [8, 32, 0]]
"""An episode's rewards, each with the heat and then the wear."""


class Meter(gym.Env):
    observation_space, action_space = spaces.Box(0, 4, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return np.float32([0]), {"wear": 100}

    def step(self, action):
        self.t += 1
        info = {"heat": {"top": 8 * self.t}} | ({"wear": 3} if self.t == 3 else {})
        return np.float32([self.t]), 2.0 * self.t, self.t == 4, False, info


def first_chunk(*overrides):
    plan = plan_for(*SETTINGS, *overrides)
    factory, trainer = actor_factory(plan), learner_factory(plan).make_trainer()
    actor = factory.make_actor(0, factory.make_envs())
    actor.load(Weights(trainer.learner.acting_arrays(), 0))
    return plan, trainer, *actor.collect()


def stored(plan, transitions):
    storage = Storage(plan.task, 8, rows=RowFormat(recurrence_of(plan.config.algo), costs=2))
    storage.append(transitions, "a")
    return storage.gather(np.arange(transitions.size))


def test_replay_sums_the_costs_of_n_steps_as_it_sums_rewards():
    plan, _, chunk, report = first_chunk("algo=rainbow", "algo.n_step=2")
    assert stored(plan, chunk.data).reward.tolist() == [[4, 16, 0], [7, 28, 1.5], [10, 40, 3], [8, 32, 0]]
    assert plan.config.env.totals == ["cost", "heat.top", "wear"] and report.reward_range == (2, 8)
    assert (report.episodes[0].score, report.episodes[0].stats) == (
        20,
        {"total.heat.top": 80, "total.wear": 3},
    )


def test_sequences_keep_every_steps_costs():
    plan, _, chunk, _ = first_chunk(
        "algo=rainbow", "algo.recurrent=gru", "algo.sequence_length=4", "algo.burn_in=0"
    )
    assert stored(plan, chunk.data).reward[0].tolist() == STEPS


def test_clipping_leaves_costs_alone_and_the_learner_gets_one_weighed_number():
    _, trainer, chunk, _ = first_chunk("algo=ppo", "env.clip_rewards=true")
    assert chunk.data.reward[:, 0].tolist() == [[1, *costs] for _, *costs in STEPS]
    paid, prepare = [], trainer.learner.prepare
    trainer.learner.prepare = lambda group, step: (
        paid.append(group.reward.flatten().tolist()),
        prepare(group, step),
    )
    for trainer.reward_weights in [1, 0, 0], [0.5, -0.25, -1]:
        trainer.train(select(chunk.data, None), 0)
    assert paid == [[1] * 4, [-1.5, -3.5, -8.5, -7.5]]
    assert weighed(np.float32(STEPS), [1, 1, 1]).dtype == np.float32


@pytest.mark.parametrize("mode", ["SameStep", "NextStep"])
def test_a_native_vector_gives_the_costs_of_steps_and_none_of_a_reset(mode):
    names = "heat.top", "wear"
    envs = NativeEnvs(gym.vector.SyncVectorEnv([Meter], autoreset_mode=mode), None, names, names)
    envs.reset([0])
    steps = [envs.step(np.zeros(1, int), np.zeros(1, bool)) for _ in range(9)]
    real = [[*step.reward, *step.costs[0]] for step in steps if not step.resetting[0]]
    assert real[:8] == STEPS * 2
