"""Environments as people really write them, and tasks in other units."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Units(gym.Wrapper):
    """The same task with each observation scaled and shifted, and rewards scaled."""

    def __init__(self, env, scale=1.0, shift=0.0, reward_scale=1.0):
        super().__init__(env)
        self.scale, self.shift, self.reward_scale = np.float32(scale), np.float32(shift), reward_scale
        self.observation_space = spaces.Box(-np.inf, np.inf, env.observation_space.shape)

    def reset(self, **kwargs):
        observation, info = self.env.reset(**kwargs)
        return observation * self.scale + self.shift, info

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation * self.scale + self.shift, reward * self.reward_scale, *rest


class Steady(gym.Env):
    """Pays `pay` for each of `length` steps, whatever the action."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, length=1, pay=1.0):
        self.length, self.pay = length, pay

    def observe(self):
        return np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        return self.observe(), self.pay, self.steps == self.length, False, {}


class LatePrize(Steady):
    """Ten repeated cues pay 0.1 each, and a slip ends it all. Then action 3 pays 200 and the others 40."""

    observation_space = spaces.Box(0, 1, (6,))
    action_space = spaces.Discrete(4)

    def observe(self):
        self.cue = int(self.np_random.integers(4))
        return np.float32([*np.eye(4)[self.cue], self.steps / 10, self.steps == 10])

    def step(self, action):
        if self.steps == 10:
            return self.observe(), 200.0 if action == 3 else 40.0, True, False, {}
        right = bool(action == self.cue)
        self.steps += right
        return self.observe(), 0.1 * right, not right, False, {}


class PopsItsOptions(Steady):
    def __init__(self, options):
        super().__init__(pay=options.pop("pay", 1))


class LooksUpPrices(Steady):
    def __init__(self, prices):
        super().__init__(pay=prices.get(0, 0) + prices.get((1, 2), 0))


class ComparesItsGoal(Steady):
    def __init__(self, goal, weights):
        super().__init__(pay=(goal == (1, 1)) + (weights * 2).sum())


class LimitsItself(Steady):
    def __init__(self, max_episode_steps=10):
        super().__init__(max_episode_steps)


class GivesArrays(Steady):
    def step(self, action):
        observation, *numbers, info = super().step(action)
        return observation, *(np.array([number]) for number in numbers), info


class OldRandom(Steady):
    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.np_random = np.random.RandomState(seed)
        return super().reset()

    def observe(self):
        return np.float32([self.np_random.random()])


class OpenRange(Steady):
    observation_space = spaces.Box(0, np.inf, (1,))

    def observe(self):
        return np.float32([np.inf if self.steps % 5 == 4 else self.steps % 5])


class NanAtEnd(Steady):
    def step(self, action):
        observation, reward, terminated, *rest = super().step(action)
        return (
            (np.float32([np.nan]), -100.0, True, *rest) if terminated else (observation, reward, False, *rest)
        )


class ArrayStats(Steady):
    def step(self, action):
        return *super().step(action)[:4], {"episode_stats": {"sold": np.arange(3), "profit": np.array([2.0])}}


class BeyondItsBounds(Steady):
    def observe(self):
        return np.float32([7])


class WithMission(Steady):
    observation_space = spaces.Dict(mission=spaces.Text(9), x=Steady.observation_space)

    def observe(self):
        return {"mission": "go", "x": super().observe()}


class DepthImage(Steady):
    """Pays for saying on which side the nearer wall is, in millimetres."""

    observation_space = spaces.Box(0, 10_000, (8, 8, 1), np.float32)
    far, near = 8000, 7000

    def observe(self):
        self.side = int(self.np_random.integers(2))
        image = np.full((8, 8, 1), self.far, np.float32)
        image[:, 4 * self.side : 4 * self.side + 4] = self.near
        return image

    def step(self, action):
        reward = float(action == self.side)
        return self.observe(), reward, True, False, {}


class FloatsForBytes(DepthImage):
    observation_space = spaces.Box(0, 255, (8, 8, 1), np.uint8)

    def __init__(self, far=0.9, near=0.2):
        self.far, self.near = far, near


ACTION_SPACES = {
    "binary": spaces.MultiBinary(3),
    "integers": spaces.Box(np.array([-2, 0]), np.array([2, 3]), dtype=np.int32),
    "count": spaces.Box(0, 100, (), np.int64),
    "tuple": spaces.Tuple([spaces.Box(0, 5, (1,)), spaces.Box(-1, 1, (2,))]),
    "mixed": spaces.Dict(
        gear=spaces.Discrete(3, start=1),
        pedals=spaces.Tuple([spaces.Box(0, 10, (2,)), spaces.MultiBinary(2)]),
    ),
}


class Aims(Steady):
    """Checks each action, and pays for closeness to one of two actions, as the observation says."""

    def __init__(self, actions):
        super().__init__()
        self.action_space = ACTION_SPACES[actions]
        flat = spaces.flatten_space(self.action_space)
        self.action_space.seed(1)
        self.aims = [spaces.flatten(self.action_space, self.action_space.sample()) for _ in range(2)]
        self.range = flat.high.astype(float) - flat.low

    def observe(self):
        self.aim = int(self.np_random.integers(2))
        return np.float32([self.aim])

    def step(self, action):
        assert self.action_space.contains(np.array(action) if np.isscalar(action) else action), action
        miss = np.abs(spaces.flatten(self.action_space, action) - self.aims[self.aim]) / self.range
        self.steps += 1
        return self.observe(), -miss.mean(), self.steps == 3, False, {}
