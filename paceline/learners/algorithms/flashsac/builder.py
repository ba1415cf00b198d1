"""Joins FlashSAC's settings to its data path, policy and learner."""

from dataclasses import dataclass

from paceline.core.algorithm import ReplayNeeds
from paceline.core.protocols import Learner, Policy
from paceline.core.task import Task
from paceline.learners.algorithms.flashsac.config import FlashSACConfig


@dataclass
class FlashSAC(FlashSACConfig):
    """FlashSAC learns a stochastic policy for continuous actions from uniform replay."""

    name: str = "flashsac"

    def buffer(self) -> ReplayNeeds:
        return ReplayNeeds(self.n_step)

    def make_policy(self, task: Task) -> Policy:
        from paceline.learners.algorithms.flashsac.policy import FlashSACPolicy

        return FlashSACPolicy(self, task)

    def make_learner(self, task: Task, seed: int, device: str) -> Learner:
        from paceline.learners.algorithms.flashsac.learner import FlashSACLearner

        return FlashSACLearner(self, task, seed, device)
