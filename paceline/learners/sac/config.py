"""SAC's settings."""

from dataclasses import dataclass

from paceline.core.protocols import Learner, Policy
from paceline.core.settings import Positive
from paceline.core.task import Task
from paceline.learners.continuous import ContinuousControl


@dataclass
class SAC(ContinuousControl):
    name: str = "sac"
    initial_temperature: Positive = 1.0
    learn_temperature: bool = True
    target_entropy: float | None = None

    def make_policy(self, task: Task) -> Policy:
        from paceline.learners.sac.policy import SACPolicy

        return SACPolicy(self, task)

    def make_learner(self, task: Task, seed: int, device: str) -> Learner:
        from paceline.learners.sac.learner import SACLearner

        return SACLearner(self, task, seed, device)
