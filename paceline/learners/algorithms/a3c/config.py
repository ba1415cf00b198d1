"""A3C's settings."""

from dataclasses import dataclass
from typing import Any

from paceline.core.settings import Fraction, Natural
from paceline.core.task import Task
from paceline.learners.common.on_policy.config import Estimator, OnPolicyConfig


@dataclass
class A3CConfig(OnPolicyConfig):
    """The settings under `algo` when `algo=a3c`."""

    estimator: Estimator = "vtrace"
    gae_lambda: Fraction = 0.9
    max_lag: Natural | None = None
    """Rollouts more than this many updates old are dropped, and counted. With `null`, the limit grows with
    `actors.count`."""

    def defaults(self, task: Task) -> dict[str, Any]:
        return super().defaults(task) | {
            # The critic sees each step only once, and must learn faster than the policy to keep up with it.
            "algo.critic_lr_scale": 1.0 if task.images else 7.0,
            "algo.batch_size": 256,
            "actors.envs": 16 if task.has_screen else 32,
        }
