"""SAC's settings."""

from dataclasses import dataclass
from typing import Any

from paceline.core.protocols import Learner, Policy
from paceline.core.settings import AUTO, Positive
from paceline.core.task import Task
from paceline.learners.common.continuous_control.config import ContinuousControl


@dataclass
class SAC(ContinuousControl):
    name: str = "sac"
    initial_temperature: Positive | None = AUTO
    """α, the weight of entropy against reward, in your units of reward. Auto is `null`, which is 1 in the
    unit that `normalize_rewards` chooses."""
    learn_temperature: bool = True
    """Adjust α so that the policy keeps `target_entropy`."""
    target_entropy: float | None = None
    """In nats, with actions scaled to [-1, 1]. `null`: minus the number of dimensions."""

    def defaults(self, task: Task) -> dict[str, Any]:
        return super().defaults(task) | {"algo.initial_temperature": 1.0 if self.revision == 1 else None}

    def make_policy(self, task: Task) -> Policy:
        from paceline.learners.algorithms.sac.policy import SACPolicy

        return SACPolicy(self, task)

    def make_learner(self, task: Task, seed: int, device: str) -> Learner:
        from paceline.learners.algorithms.sac.learner import SACLearner

        return SACLearner(self, task, seed, device)
