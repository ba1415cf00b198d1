"""PPO's settings. A batch is all the steps collected between two versions of the weights."""

from dataclasses import dataclass
from typing import Any

from paceline.core.algorithm import QueueNeeds
from paceline.core.errors import UsageError
from paceline.core.protocols import Learner
from paceline.core.settings import Count, Natural, Positive
from paceline.core.task import Task
from paceline.learners.common.on_policy.config import OnPolicy


@dataclass
class PPO(OnPolicy):
    name: str = "ppo"
    clip: Positive = 0.2
    """ε of the clipped objective."""
    epochs: Count = 4
    """Passes over each batch."""
    minibatches: Count = 4
    """Optimiser steps in each pass."""
    max_lag: Natural = 0
    """Batches that actors may collect ahead of the learner. 0 is the paper's: they take turns."""

    def defaults(self, task: Task) -> dict[str, Any]:
        return super().defaults(task) | {
            "algo.critic_lr_scale": 1.0 if task.images else 3.0,
            "algo.batch_size": 1024,
            "actors.envs": 16,
        }

    def check(self) -> None:
        if self.minibatches > self.batch_size:
            raise UsageError(
                f"algo.minibatches ({self.minibatches}) is more than algo.batch_size ({self.batch_size}), "
                "so some would be empty. Lower it."
            )

    def buffer(self) -> QueueNeeds:
        return QueueNeeds(self.max_lag, pause_actors=True)

    def make_learner(self, task: Task, seed: int, device: str) -> Learner:
        from paceline.learners.algorithms.ppo.learner import PPOLearner

        return PPOLearner(self, task, seed, device)
