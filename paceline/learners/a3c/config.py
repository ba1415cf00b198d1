"""A3C's settings."""

from dataclasses import dataclass
from typing import Any, Literal

from paceline.core.algorithm import Algorithm, QueueNeeds
from paceline.core.protocols import Learner, Policy
from paceline.core.settings import AUTO, Count, Fraction, Natural, NonNegative, Positive
from paceline.core.task import Task


@dataclass
class A3C(Algorithm):
    action_kinds = ("discrete", "continuous")

    name: str = "a3c"
    estimator: Literal["nstep", "gae", "finite_gae", "vtrace"] = "vtrace"
    gae_lambda: Fraction = 0.9
    entropy_weight: NonNegative = AUTO
    critic_lr_scale: Positive = AUTO
    value_weight: NonNegative = 0.5
    normalize_advantages: bool = True
    initial_std: Positive = 1.0
    max_grad_norm: Positive | None = 1.0
    max_lag: Natural | None = None
    lr_decay_steps: Count | None = None

    def defaults(self, task: Task) -> dict[str, Any]:
        return {
            "algo.lr": 3e-4 if task.has_screen else 7e-4,
            "algo.critic_lr_scale": 1.0 if task.images else 7.0,
            "algo.batch_size": 256,
            "algo.hidden": [512] if task.has_screen else [128] if task.images else [64, 64],
            "algo.entropy_weight": 0.01 if task.discrete else 0.001,
            "actors.envs": 16 if task.has_screen else 32,
            "eval.every": 25_000,
            "run.steps": 2_000_000,
        }

    def buffer(self) -> QueueNeeds:
        return QueueNeeds(self.max_lag)

    def make_policy(self, task: Task) -> Policy:
        from paceline.learners.a3c.policy import A3CPolicy

        return A3CPolicy(self, task)

    def make_learner(self, task: Task, seed: int, device: str) -> Learner:
        from paceline.learners.a3c.learner import A3CLearner

        return A3CLearner(self, task, seed, device)
