"""Small environments whose right returns are known. Each docstring gives the value."""

import time

import gymnasium as gym
import numpy as np
from gymnasium import spaces

ZERO = np.zeros(1, np.float32)


class FlagPerCar(gym.Env):
    """Two cars share a reward, and `terminated` has a flag for each: a refusal that names the flag."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Tuple([spaces.Discrete(2)] * 2)

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return ZERO, {}

    def step(self, action):
        self.t += 1
        return ZERO, 1.0, (self.t == 5, self.t == 5), False, {}


class _Quiz(gym.Env):
    action_space, length = spaces.Discrete(2), 1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.ask(), {}

    def ask(self):
        self.answer = self.np_random.integers(2)
        return self.show(self.answer)

    def step(self, action):
        reward, self.t = float(np.all(abs(action - self.answer) < 0.2)), self.t + 1
        return self.ask(), reward, self.t == self.length, False, {}


class SteadyLoad(_Quiz):
    """Match a target 20 times; `load` is observed and changes nothing: return 20 at load 1.0001 too."""

    observation_space, action_space, length = spaces.Box(-2, 2, (2,)), spaces.Box(-1, 1, (1,)), 20

    def __init__(self, load=1.0):
        self.load = load

    def ask(self):
        self.answer = self.np_random.uniform(-0.7, 0.7)
        return np.float32([self.answer, self.load])


class KeyOrder(_Quiz):
    """Repeat `cue` 20 times; `swap` lists the same keys in another order: 20 after init_from."""

    length = 20

    def __init__(self, swap=False):
        keys = ["other", "cue"] if swap else ["cue", "other"]
        self.observation_space = spaces.Dict([(key, spaces.Box(0, 1, (1,))) for key in keys])

    def show(self, bit):
        return {"cue": np.float32([bit]), "other": np.float32([1 - bit])}


class SlashKey(_Quiz):
    """Repeat a bit whose key holds a slash: return 1 offline on a recording of `read_angle`."""

    observation_space = spaces.Dict({"arm/angle": spaces.Box(0, 1, (1,))})

    def show(self, bit):
        return {"arm/angle": np.float32([bit])}


def read_angle(observation):
    return int(observation["arm/angle"][0])


class Picture(_Quiz):
    """Say if a picture is bright; `floats` gives it in [0, 1], and must then refuse data of bytes."""

    def __init__(self, floats=False):
        self.white = 1 if floats else 255
        self.observation_space = spaces.Box(0, self.white, (6, 6, 1), np.float32 if floats else np.uint8)

    def show(self, bit):
        return np.full((6, 6, 1), (0.2 + 0.6 * bit) * self.white, self.observation_space.dtype)


def read_picture(observation):
    return int(observation.max() > 100)


class OneStep(gym.Env):
    """Pays 1 and ends: on the data of `write_overrun`, value 1 for the first observation."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return ZERO, {}

    def step(self, action):
        return ZERO + 1, 1.0, True, False, {}


def write_overrun(folder):
    """Writes OneStep's episodes to an absolute path, like a logger that goes on for two steps too long."""
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    storage = MinariStorage.new(folder, OneStep.observation_space, OneStep.action_space)
    steps = {"rewards": [1.0] * 3, "terminations": [True] * 3, "truncations": [False] * 3}
    for action in [0, 1] * 10:
        observations = np.float32([[0], [1], [1], [1]])
        storage.update_episodes(
            [EpisodeBuffer(observations=observations, actions=np.full(3, action), **steps)]
        )


class Sign(gym.Env):
    """Say whether a reading is above `offset`, ten times: return 10 times `pay`, and half by chance."""

    action_space, length = spaces.Discrete(2), 10

    def __init__(self, offset=0.0, pay=1.0, dtype="float64"):
        self.offset, self.pay = offset, pay
        self.observation_space = spaces.Box(-(2**62), 2**62, (1,), np.dtype(dtype))

    def observe(self):
        self.up = int(self.np_random.integers(2))
        reading = self.offset + (2 * self.up - 1) * self.np_random.integers(1, 10)
        return np.array([reading], self.observation_space.dtype)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe(), {}

    def step(self, action):
        reward, self.t = float(self.pay * (action == self.up)), self.t + 1
        return self.observe(), reward, self.t >= self.length, False, {}


class Collapses(Sign):
    """Training rewards flip once a curriculum sets `flip`: the last policy returns 0, and the best 10."""

    flip = 0

    def step(self, action):
        return super().step(1 - action if self.flip else action)


class Slow(Sign):
    """A step takes `seconds`. The run keeps its actors, and a signal stops it within about one step."""

    def __init__(self, seconds=70.0, length=10):
        super().__init__()
        self.seconds, self.length = seconds, length

    def step(self, action):
        time.sleep(self.seconds)
        return super().step(action)


class SlowReset(Sign):
    """Each reset after an episode takes 5 s. Episodes end, and no actor is replaced."""

    length, used = 40, False

    def reset(self, *, seed=None, options=None):
        time.sleep(5 * self.used)
        return super().reset(seed=seed)

    def step(self, action):
        self.used = self.t >= self.length - 1
        return super().step(action)


class Chatty(Sign):
    """Prints 1 kB at every step. A run that finishes leaves nothing outside its folder."""

    def step(self, action):
        print(f"solver {self.np_random.random()} " + "x" * 1000)
        return super().step(action)


class CrashesLate(Sign):
    """Raises in its 40th episode. A recording keeps the 39 that were played."""

    episodes = 0

    def reset(self, *, seed=None, options=None):
        self.episodes += 1
        if self.episodes == 40:
            raise RuntimeError("the licence server went away")
        return super().reset(seed=seed)


def read_sign(observation):
    return int(observation[0] > 0)


class Bandit(gym.Env):
    """Ten pulls; only the reward tells which of two arms pays 1: return 9.5 with memory, and 5 without."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.arm = 0, int(self.np_random.integers(2))
        return ZERO, {}

    def step(self, action):
        self.t += 1
        return ZERO, float(action == self.arm), self.t == 10, False, {}


class StepCost(gym.RewardWrapper):
    """Charges 1 a step in training. With episodes of a fixed length, evaluations must not change."""

    def reward(self, reward):
        return reward - 1


class Jobs(gym.Env):
    """Order 5 to `most` jobs of (minutes, weight) for the least weighted completion time."""

    observation_space = spaces.Dict(
        jobs=spaces.Sequence(spaces.Box(1, 10, (2,)), stack=True), left=spaces.Box(0, 50, (1,))
    )
    action_space = spaces.Discrete(50)

    def __init__(self, most=20):
        self.most = most

    def observe(self):
        return {"jobs": self.jobs, "left": np.float32([len(self.jobs)])}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.jobs = self.np_random.uniform(1, 10, (self.np_random.integers(5, self.most + 1), 2)).astype(
            np.float32
        )
        return self.observe(), {}

    def step(self, action):
        job = min(action, len(self.jobs) - 1)
        cost = float(self.jobs[job, 0] * self.jobs[:, 1].sum())
        self.jobs = np.delete(self.jobs, job, 0)
        return self.observe(), -cost, not len(self.jobs), False, {}
