"""Goal environments that depart from `Hop` in one way each."""

import gymnasium as gym
import numpy as np

from tests.support.known_goals import EndsAtGoal, Hop, StaleGoal


class NextGoalAtOnce(Hop):
    """A reached goal is replaced before it is observed."""

    def step(self, action):
        _, reward, *rest = super().step(action)
        self.goal = (self.goal + self.np_random.integers(1, 4) * (reward > 0)) % 4
        return self.seen(), reward, *rest


class StaleGoalWithFee(StaleGoal):
    def step(self, action):
        seen, reward, *rest = super().step(action)
        return seen, reward - 1, *rest


class NeverSaysItEnds(EndsAtGoal):
    def compute_terminated(self, achieved, desired, info):
        return False


class OnlySaysItEnds(Hop):
    def compute_terminated(self, achieved, desired, info):
        return achieved[0] == desired[0]


class EndsNearGoal(Hop):
    """Pays minus the distance, and ends within one cell of the goal."""

    def compute_reward(self, achieved, desired, info):
        return -np.abs(achieved - desired).sum(-1)

    def step(self, action):
        seen, _, _, truncated, info = super().step(action)
        distance = abs(self.at - self.goal)
        return seen, -float(distance), distance <= 1, truncated, info


class Cliff(Hop):
    """Cell 0 costs 5 and ends the episode, whatever the goal, and every action has a fee."""

    def step(self, action):
        seen, reward, _, truncated, info = super().step(action)
        return seen, reward - 5 * (action == 0) - action / 10, action == 0, truncated, info


class BatchOfInfos(EndsAtGoal):
    def compute_reward(self, achieved, desired, infos):
        return (achieved[:, 0] == desired[:, 0]) - np.array([info["fee"] for info in infos])

    def compute_terminated(self, achieved, desired, infos):
        return achieved[:, 0] == desired[:, 0]


class PaysTenfold(Hop):
    def step(self, action):
        seen, reward, *rest = super().step(action)
        return seen, 10 * reward, *rest


class PaysForNearness(Hop):
    def step(self, action):
        seen, reward, *rest = super().step(action)
        return seen, reward - abs(self.at - self.goal), *rest


class ObservesTenths(Hop):
    def seen(self):
        return {key: value / 10 for key, value in super().seen().items()}


class ReadsItsInfo(Hop):
    def compute_reward(self, achieved, desired, info):
        return float(info["is_success"])


class Shifted(gym.ObservationWrapper):
    """Moves both goals alike, which compute_reward does not notice."""

    def observation(self, observation):
        return {key: value - 1 for key, value in observation.items()}
