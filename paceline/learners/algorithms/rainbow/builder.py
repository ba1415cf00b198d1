"""Joins Rainbow's settings to its data path, policy and learner."""

from dataclasses import dataclass

from paceline.core.algorithm import ReplayNeeds
from paceline.core.protocols import Learner, Policy
from paceline.core.task import Task
from paceline.learners.algorithms.rainbow.config import RainbowConfig


@dataclass
class Rainbow(RainbowConfig):
    """Rainbow learns the values of discrete actions from replay."""

    name: str = "rainbow"

    def buffer(self) -> ReplayNeeds:
        if not self.prioritized:
            return ReplayNeeds(self.n_step, whole_episodes=self.whole_episodes)
        priorities = self.priority_exponent, self.beta_start, self.beta_steps, self.actor_priorities
        return ReplayNeeds(self.n_step, *priorities, self.whole_episodes)

    def make_policy(self, task: Task) -> Policy:
        from paceline.learners.algorithms.rainbow.policy import RainbowPolicy

        return RainbowPolicy(self, task)

    def make_learner(self, task: Task, seed: int, device: str) -> Learner:
        from paceline.learners.algorithms.rainbow.learner import RainbowLearner

        return RainbowLearner(self, task, seed, device)

    def count_outputs(self, task: Task) -> int:
        return super().count_outputs(task) * (self.atoms if self.categorical else 1)

    def count_weights(self, task: Task) -> int:
        return super().count_weights(task) * (2 if self.noisy else 1)
