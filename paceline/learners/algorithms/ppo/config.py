"""PPO's settings. A batch is all the steps collected between two versions of the weights."""

from dataclasses import dataclass
from typing import Any

from paceline.core.errors import UsageError
from paceline.core.settings import Count, Natural, Positive
from paceline.core.task import Task
from paceline.learners.common.on_policy.config import OnPolicyConfig


@dataclass
class PPOConfig(OnPolicyConfig):
    """The settings under `algo` when `algo=ppo`."""

    clip: Positive = 0.2
    """ε of the clipped objective: the probability ratio is clipped to 1 ± this value."""
    epochs: Count = 4
    """The number of passes that PPO makes over each batch."""
    minibatches: Count = 4
    """The number of minibatches, and so of optimiser steps, in each pass over a batch."""
    max_lag: Natural = 0
    """The number of batches that actors may collect ahead of the learner. With 0, as in the paper, the
    actors and the learner take turns."""
    target_kl: Positive | None = None
    """An update ends early once a minibatch's KL divergence from the policy that acted passes 1.5 times this
    value, as in Stable-Baselines3."""
    desired_kl: Positive | None = None
    """The policy's learning rate starts at `lr`, and adapts so that each minibatch's KL divergence from the
    policy that acted stays between half and twice this value, as in rsl_rl. 0.01 is usual."""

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
                "so some minibatches would be empty. Lower algo.minibatches."
            )
