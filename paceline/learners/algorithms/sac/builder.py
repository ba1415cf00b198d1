"""Joins SAC's settings to its data path, policy and learner."""

from dataclasses import dataclass

from paceline.core.protocols import Learner, Policy
from paceline.core.task import Task
from paceline.learners.algorithms.sac.config import SACConfig


@dataclass
class SAC(SACConfig):
    """SAC learns a stochastic policy for continuous actions from replay."""

    name: str = "sac"

    def make_policy(self, task: Task) -> Policy:
        from paceline.learners.algorithms.sac.policy import SACPolicy

        return SACPolicy(self, task)

    def make_learner(self, task: Task, seed: int, device: str) -> Learner:
        from paceline.learners.algorithms.sac.learner import SACLearner

        return SACLearner(self, task, seed, device)
