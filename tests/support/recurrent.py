"""Recurrent runs in miniature, taken apart so that a test can look at each piece."""

import math

import gymnasium as gym
import numpy as np

from paceline.core.data import Transitions, concatenate, map_arrays
from paceline.core.recurrence import recurrence_of
from paceline.platform.runtimes.assembly import actor_factory, learner_factory
from tests.platform.runtimes.ray.driving import plan_for

EVERYTHING = "env.id=tests.support.own_code:Everything"


class Cue(gym.Env):
    """Shows a sign once, and four steps later pays 1 for naming it. A guess earns 1/2."""

    observation_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, continuous=False):
        self.action_space = gym.spaces.Box(-1, 1, (1,)) if continuous else gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sign, self.steps = self.np_random.choice([-1, 1]), 0
        return np.float32([self.sign]), {}

    def step(self, action):
        self.steps += 1
        named = np.sum(action) if isinstance(self.action_space, gym.spaces.Box) else 2 * action - 1
        return (
            np.float32([0]),
            float(self.steps == 5) * (1 + named * self.sign) / 2,
            self.steps == 5,
            False,
            {},
        )


def recurrent_plan(algo, cell="gru", *overrides):
    """A task with images, vectors and, if its actions are discrete, masks. Its episodes take 7 steps."""
    continuous = algo in ("td3", "sac")
    sizes = ["algo.batch_size=32"] if algo in ("ppo", "a3c") else ["algo.sequence_length=4", "algo.burn_in=2"]
    actions = f"env.kwargs.actions={'box' if continuous else 'discrete'}"
    return plan_for(
        f"algo={algo}",
        f"algo.recurrent={cell}",
        "algo.memory_width=6",
        EVERYTHING,
        actions,
        *sizes,
        *overrides,
    )


def trainer_and_actor(plan):
    """The actor has the trainer's weights, and does not act at random."""
    trainer, factory = learner_factory(plan).make_trainer(), actor_factory(plan)
    actor = factory.make_actor(0, factory.make_envs())
    actor.load(trainer.weights(0)._replace(version=1))
    return trainer, actor


def collect_group(plan, actor):
    """Returns a group of one batch, of whichever kind the plan's learner takes."""
    count = plan.config.algo.batch_size // recurrence_of(plan.config.algo).length
    chunks = [actor.collect()[0].data for _ in range(max(3, math.ceil(count / 2)))]
    if isinstance(chunks[0], Transitions):
        data = map_arrays(lambda array: array[:count], concatenate([chunk.unpack() for chunk in chunks]))
    else:
        data = map_arrays(lambda array: array[:, :count], concatenate(chunks, axis=1))
    return map_arrays(lambda array: array[None], data)
