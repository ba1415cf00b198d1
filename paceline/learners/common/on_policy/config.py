"""The settings that the policy-gradient algorithms have in common."""

from dataclasses import dataclass
from typing import Any, Literal

from paceline.core.protocols import Policy
from paceline.core.settings import AUTO, Count, Fraction, NonNegative, Positive
from paceline.core.task import Task
from paceline.learners.common.builtin_config import BuiltIn

Estimator = Literal["nstep", "gae", "finite_gae", "vtrace"]


@dataclass
class OnPolicy(BuiltIn):
    action_kinds = ("discrete", "multi-discrete", "continuous", "mixed")

    estimator: Estimator = "gae"
    """Of advantages. Only V-trace corrects for policy lag."""
    gae_lambda: Fraction = 0.95
    """λ for all estimators but `nstep`."""
    entropy_weight: NonNegative = AUTO
    """Of the entropy bonus. Auto is 0.01, or 0.001 for continuous actions."""
    critic_lr_scale: Positive = AUTO
    """The critic's learning rate over the policy's. Auto is 7 for A3C, 3 for PPO, and 1 with images."""
    value_weight: NonNegative = 0.5
    """Of the value loss."""
    normalize_advantages: bool = True
    """Within each batch."""
    initial_std: Positive = 1.0
    """Of the Gaussian policy, in half-ranges. Means beyond the action bounds are penalised."""
    max_grad_norm: Positive | None = 1.0
    """For the policy and the critic separately."""
    lr_decay_steps: Count | None = None
    """Learning rates fall linearly to a twentieth over that many steps."""

    def defaults(self, task: Task) -> dict[str, Any]:
        return super().defaults(task) | {
            "algo.lr": 3e-4 if task.has_screen else 7e-4,
            "algo.hidden": [512] if task.has_screen else [128] if task.images else [64, 64],
            "algo.entropy_weight": 0.01 if task.action_kind != "continuous" else 0.001,
            "eval.every": 25_000,
            "run.steps": 2_000_000,
        }

    def make_policy(self, task: Task) -> Policy:
        from paceline.learners.common.on_policy.policy import StochasticPolicy

        return StochasticPolicy(self, task)
