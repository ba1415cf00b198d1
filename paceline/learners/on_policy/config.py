"""The settings that the policy-gradient algorithms have in common."""

from dataclasses import dataclass
from typing import Any, Literal

from paceline.core.algorithm import Algorithm
from paceline.core.protocols import Policy
from paceline.core.settings import AUTO, Count, Fraction, NonNegative, Positive
from paceline.core.task import Task

Estimator = Literal["nstep", "gae", "finite_gae", "vtrace"]


@dataclass
class OnPolicy(Algorithm):
    action_kinds = ("discrete", "multi-discrete", "continuous")

    estimator: Estimator = "gae"
    gae_lambda: Fraction = 0.95
    entropy_weight: NonNegative = AUTO
    critic_lr_scale: Positive = AUTO
    value_weight: NonNegative = 0.5
    normalize_advantages: bool = True
    initial_std: Positive = 1.0
    max_grad_norm: Positive | None = 1.0
    lr_decay_steps: Count | None = None

    def defaults(self, task: Task) -> dict[str, Any]:
        return {
            "algo.lr": 3e-4 if task.has_screen else 7e-4,
            "algo.hidden": [512] if task.has_screen else [128] if task.images else [64, 64],
            "algo.entropy_weight": 0.01 if task.discrete else 0.001,
            "eval.every": 25_000,
            "run.steps": 2_000_000,
        }

    def make_policy(self, task: Task) -> Policy:
        from paceline.learners.on_policy.policy import StochasticPolicy

        return StochasticPolicy(self, task)
