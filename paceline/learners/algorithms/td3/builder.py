"""Joins TD3's settings to its data path, policy and learner."""

from dataclasses import dataclass

from paceline.core.protocols import Learner, Policy
from paceline.core.task import Task
from paceline.learners.algorithms.td3.config import TD3Config


@dataclass
class TD3(TD3Config):
    """TD3 learns a deterministic policy for continuous actions from replay."""

    name: str = "td3"

    def make_policy(self, task: Task) -> Policy:
        from paceline.learners.algorithms.td3.policy import TD3Policy

        return TD3Policy(self, task)

    def make_learner(self, task: Task, seed: int, device: str) -> Learner:
        from paceline.learners.algorithms.td3.learner import TD3Learner

        return TD3Learner(self, task, seed, device)
