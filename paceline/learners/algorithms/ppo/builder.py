"""Joins PPO's settings to its data path, policy and learner."""

from dataclasses import dataclass

from paceline.core.algorithm import QueueNeeds
from paceline.core.protocols import Learner, Policy
from paceline.core.task import Task
from paceline.learners.algorithms.ppo.config import PPOConfig


@dataclass
class PPO(PPOConfig):
    """PPO learns from each batch of rollouts for several epochs, and its actors wait for new weights."""

    name: str = "ppo"

    def buffer(self) -> QueueNeeds:
        return QueueNeeds(self.max_lag, pause_actors=True, minibatches=self.minibatches)

    def make_policy(self, task: Task) -> Policy:
        from paceline.learners.common.on_policy.policy import StochasticPolicy

        return StochasticPolicy(self, task)

    def make_learner(self, task: Task, seed: int, device: str) -> Learner:
        from paceline.learners.algorithms.ppo.learner import PPOLearner

        return PPOLearner(self, task, seed, device)
