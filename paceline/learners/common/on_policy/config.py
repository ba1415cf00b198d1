"""The settings that the policy-gradient algorithms have in common."""

from dataclasses import dataclass
from typing import Any, Literal

from paceline.core.schedules import Scheduled, ScheduledFraction, ScheduledNonNegative
from paceline.core.settings import AUTO, Count, Fraction, NonNegative, Positive
from paceline.core.task import VECTORS, Task
from paceline.learners.common.builtin_config import RecurrentConfig

Estimator = Literal["nstep", "gae", "finite_gae", "vtrace"]


@dataclass
class OnPolicyConfig(RecurrentConfig):
    """The settings under `algo` that A3C and PPO share."""

    action_kinds = ("discrete", "multi-discrete", "continuous", "mixed")
    takes_unbounded_actions = True
    can_pick = True
    structure = (*RecurrentConfig.structure, "central_critic", "bounded_critic", "share_encoder")

    gamma: ScheduledFraction = 0.99  # type: ignore[assignment]
    """The discount factor of future rewards, or its schedule."""
    estimator: Estimator = "gae"
    """The estimator of advantages. Only V-trace corrects for policy lag."""
    gae_lambda: Fraction = 0.95
    """λ, which trades bias for variance in every advantage estimator but `nstep`."""
    entropy_weight: ScheduledNonNegative = AUTO
    """The weight of the entropy bonus in the loss, or its schedule. Auto is 0.01, or 0.001 for continuous
    actions."""
    critic_lr_scale: Positive = AUTO
    """The critic's learning rate as a multiple of `lr`. Auto is 7 for A3C, 3 for PPO, and 1 with images."""
    value_weight: NonNegative = 0.5
    """The weight of the value loss in the total loss."""
    normalize_advantages: bool = True
    """Standardise advantages within each batch."""
    initial_std: Positive = 1.0
    """The first standard deviation of a Gaussian policy, in units of half of each action dimension's range.
    Means beyond the action bounds are penalised. Unbounded actions have their own units."""
    max_grad_norm: Positive | None = 1.0
    """The policy's gradient and the critic's are each clipped to this norm."""
    lr_decay_steps: Count | None = None
    """Learning rates fall linearly to a twentieth over this many steps. With `null`, they stay constant. A
    schedule in `algo.lr` takes its place."""

    central_critic: bool = False
    """In a multi-agent environment, whether the critic also sees the game's `state()`, or else all the
    agents' observations, as in MAPPO. The policy still acts on its agent's observation alone."""
    bounded_critic: bool = AUTO
    """Whether the critic's first layer is normalised, where observations and rewards are and there are no
    images. Auto is true."""
    share_encoder: bool = AUTO
    """Whether the policy and the critic share the convolutions, `algo.encoder` and the recurrent layer.
    They never share the layers in `algo.hidden`. Auto is true, unless `algo.critic_only` has an image."""

    def learning_rate(self, scale: float = 1.0) -> Scheduled:
        if isinstance(self.lr, list):
            return [[step, lr * scale] for step, lr in self.lr]
        lr = self.lr * scale
        return [[0, lr], [self.lr_decay_steps, lr / 20]] if self.lr_decay_steps else lr

    def defaults(self, task: Task) -> dict[str, Any]:
        return super().defaults(task) | {
            "algo.bounded_critic": True,
            "algo.share_encoder": set(task.critic_only) <= set(VECTORS),
            "algo.lr": 3e-4 if task.has_screen else 7e-4,
            "algo.hidden": [512] if task.has_screen else [128] if task.images else [64, 64],
            "algo.entropy_weight": 0.01 if task.action_kind != "continuous" else 0.001,
            "eval.every": 25_000,
            "run.steps": 2_000_000,
        }
