"""Joins A3C's settings to its data path, policy and learner."""

from dataclasses import dataclass

from paceline.core.algorithm import QueueNeeds
from paceline.core.protocols import Learner, Policy
from paceline.core.task import Task
from paceline.learners.algorithms.a3c.config import A3CConfig


@dataclass
class A3C(A3CConfig):
    """A3C learns once from each batch of rollouts, while its actors keep collecting."""

    name: str = "a3c"

    def buffer(self) -> QueueNeeds:
        return QueueNeeds(self.max_lag)

    def make_policy(self, task: Task) -> Policy:
        from paceline.learners.common.on_policy.policy import StochasticPolicy

        return StochasticPolicy(self, task)

    def make_learner(self, task: Task, seed: int, device: str) -> Learner:
        from paceline.learners.algorithms.a3c.learner import A3CLearner

        return A3CLearner(self, task, seed, device)
