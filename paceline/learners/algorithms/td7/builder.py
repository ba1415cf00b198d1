"""Joins TD7's settings to its data path, policy and learner."""

from dataclasses import dataclass

from paceline.core.algorithm import ReplayNeeds
from paceline.core.protocols import Learner, Policy
from paceline.core.task import Task
from paceline.learners.algorithms.td7.config import TD7Config


@dataclass
class TD7(TD7Config):
    """TD7 learns a deterministic policy for continuous actions from prioritized replay."""

    name: str = "td7"

    def buffer(self) -> ReplayNeeds:
        return ReplayNeeds(self.n_step, self.priority_exponent)

    def make_policy(self, task: Task) -> Policy:
        from paceline.learners.algorithms.td7.policy import TD7Policy

        return TD7Policy(self, task)

    def make_learner(self, task: Task, seed: int, device: str) -> Learner:
        from paceline.learners.algorithms.td7.learner import TD7Learner

        return TD7Learner(self, task, seed, device)
