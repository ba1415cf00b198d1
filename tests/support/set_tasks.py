"""Tasks on sets and graphs whose right answers are known."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from tests.support.known_answers import Jobs


class NextHop(gym.Env):
    """Pick the neighbour of the start that is on a shortest path to the goal, which is not next to it.

    A graph is a random tree of 6 to `most` nodes, with two more edges. The right pick pays 1.
    """

    observation_space = spaces.Dict(
        graph=spaces.Graph(spaces.Discrete(3), None), action_mask=spaces.MultiBinary(32)
    )
    action_space = spaces.Discrete(32)

    def __init__(self, most=10, edges=True):
        self.most, self.edges = most, edges

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        while not self.draw():
            pass
        return self.observation, {}

    def draw(self):
        """Draws a graph, and returns whether its question can be answered wrongly."""
        size = int(self.np_random.integers(6, self.most + 1))
        names, draws = self.np_random.permutation(size).tolist(), self.np_random.random(size + 6).tolist()
        start, goal, *ends = (int(draw * size) for draw in draws[size:])
        links = [(names[i], names[int(draws[i] * i)]) for i in range(1, size)] + [ends[:2], ends[2:]]
        near = [set() for _ in names]
        for one, other in links:
            near[one].add(other)
            near[other].add(one)
        front, reached = {goal}, {goal}
        while start not in reached:
            self.right, front = front & near[start], set().union(*(near[node] for node in front)) - reached
            reached |= front
        if start == goal or goal in near[start] or self.right == near[start]:
            return False
        nodes, mask = np.zeros(size, np.int64), np.zeros(32, np.int8)
        nodes[start], nodes[goal], mask[list(near[start])] = 1, 2, 1
        graph = spaces.GraphInstance(nodes, None, np.array(links) if self.edges else None)
        self.observation = {"graph": graph, "action_mask": mask}
        return True

    def step(self, action):
        return self.observation, float(action in self.right), True, False, {}


class Largest(gym.Env):
    """Pick the largest of 2 to `most` numbers that the mask in `info` allows. A forbidden pick costs 100."""

    observation_space = spaces.Sequence(spaces.Dict(size=spaces.Box(0, 100, ()), colour=spaces.Discrete(2)))
    action_space = spaces.Discrete(40)

    def __init__(self, most=4):
        self.most = most

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        count = self.np_random.integers(2, self.most + 1)
        # One number stands out, apart from the one that is forbidden, which is larger still.
        self.sizes = self.np_random.permutation([90, 70, *self.np_random.uniform(0, 30, count - 2)])
        self.items = tuple({"size": np.float32(size), "colour": i % 2} for i, size in enumerate(self.sizes))
        mask = np.ones(40, np.int8)
        mask[self.sizes.argmax()] = 0
        return self.items, {"action_mask": mask}

    def step(self, action):
        return (), {90: -100.0, 70: 1.0}.get(self.sizes[action], 0.0), True, False, {}


class Crowd(gym.Env):
    """Say how many people there are, 0 to 3, who all look alike. An answer costs its squared error."""

    observation_space = spaces.Sequence(spaces.Box(0, 1, (1,)), stack=True)
    action_space = spaces.Box(-1, 4, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.people = np.ones((self.np_random.integers(4), 1), np.float32)
        return self.people, {}

    def step(self, action):
        return self.people, -((float(action[0]) - len(self.people)) ** 2), True, False, {}


class Ledgers(Jobs):
    """Jobs whose items are lists themselves, which no network takes."""

    observation_space = spaces.Dict(
        jobs=spaces.Sequence(spaces.Sequence(spaces.Box(1, 10, ()))), left=spaces.Box(0, 50, (1,))
    )


class Depot(gym.Env):
    """Random observations that have every kind of part, for tests that need no learning.

    `roads` is a graph with features on its edges, and `loads` is a set that is often empty.
    """

    observation_space = spaces.Dict(
        roads=spaces.Graph(spaces.Box(0, 9, (2,)), spaces.Discrete(3)),
        loads=spaces.Sequence(spaces.Dict(due=spaces.Box(0, 2e9, (), np.float64), cold=spaces.Discrete(2))),
        bays=spaces.Box(0, 9, (12, 3)),
        action_mask=spaces.MultiBinary(12),
    )
    action_space = spaces.Discrete(12)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        return self.observe(), float(action == 0), *(self.np_random.random(2) < 0.1).tolist(), {}

    def observe(self, nodes=None):
        rng = self.np_random
        nodes, edges, loads = nodes or rng.integers(2, 7), rng.integers(8), rng.integers(4)
        links = rng.integers(nodes, size=(edges, 2))
        return {
            "roads": spaces.GraphInstance(
                rng.random((nodes, 2), np.float32), rng.integers(3, size=edges), links
            ),
            "loads": tuple({"due": 1.8e9 + rng.random(), "cold": rng.integers(2)} for _ in range(loads)),
            "bays": rng.random((12, 3), np.float32),
            "action_mask": np.int8([1, *(rng.random(11) < 0.7)]),
        }


def densest_job(observation):
    """Smith's rule, which is optimal for `Jobs`."""
    return int(np.argmax(observation["jobs"][:, 1] / observation["jobs"][:, 0]))
