"""The settings that replay algorithms with continuous actions have in common."""

from dataclasses import dataclass
from typing import Any

from paceline.core.algorithm import ReplayNeeds
from paceline.core.settings import Count, Fraction, NonNegative
from paceline.core.task import Task
from paceline.learners.common.builtin_config import BuiltIn


@dataclass
class ContinuousControl(BuiltIn):
    action_kinds = ("continuous",)

    tau: Fraction = 0.005
    """How far target networks move in each of their updates."""
    n_step: Count = 1
    """Rewards in a return. In SAC, the steps within it earn no entropy bonus."""
    prioritized: bool = False
    """Prioritized replay, which the next three are for."""
    priority_exponent: NonNegative = 0.6
    """How strongly priorities weigh in sampling."""
    beta_start: Fraction = 0.4
    """The importance weights' first exponent."""
    beta_steps: Count = 1_000_000
    """Steps until that exponent reaches 1."""

    def defaults(self, task: Task) -> dict[str, Any]:
        small = not task.images and task.frame_bytes <= 4 * 10
        batch_size = 128 if small else 256
        return super().defaults(task) | {
            "algo.lr": 1e-3 if small else 3e-4,
            "algo.batch_size": batch_size,
            "algo.hidden": [128, 128] if small else [256, 256],
            "replay.ratio": batch_size,
            "replay.capacity": 100_000 if task.images else 1_000_000,
            "replay.warmup": 1_000 if small else 10_000,
            "actors.envs": 2,
            "eval.every": 2_000 if small else 5_000,
            "learner.group": 8 if task.images else 32,
        }

    def buffer(self) -> ReplayNeeds:
        exponent = self.priority_exponent if self.prioritized else 0.0
        return ReplayNeeds(self.n_step, exponent, self.beta_start, self.beta_steps)
