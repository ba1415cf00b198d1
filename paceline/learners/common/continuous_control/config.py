"""The settings that replay algorithms with continuous actions have in common."""

from dataclasses import dataclass
from typing import Any

from paceline.core.algorithm import ReplayNeeds
from paceline.core.settings import Count, Fraction, NonNegative
from paceline.core.task import Task
from paceline.learners.common.builtin_config import CloningConfig, RecurrentConfig


def is_small(task: Task) -> bool:
    """Returns whether an observation has at most ten numbers or is a set, so that small heads are enough."""
    return not task.images and (task.frame_bytes <= 4 * 10 or bool(task.sets))


def default_sizes(task: Task) -> dict[str, Any]:
    """Returns the sizes of the networks, batches and replay that suit a task with continuous actions."""
    small = is_small(task)
    batch_size = 128 if small else 256
    return {
        "algo.lr": 1e-3 if small else 3e-4,
        "algo.batch_size": batch_size,
        "algo.hidden": [128, 128] if small else [256, 256],
        "replay.ratio": batch_size,
        "replay.capacity": 100_000 if task.images else 1_000_000,
        "replay.warmup": 1_000 if small else 10_000,
        "actors.envs": 2,
        "eval.every": 2_000 if small else 5_000,
        "learner.group": 8 if task.images or task.sets else 32,
    }


@dataclass
class ContinuousControlConfig(RecurrentConfig, CloningConfig):
    """The settings under `algo` that TD3 and SAC share."""

    action_kinds = ("continuous",)

    tau: Fraction = 0.005
    """Each update of a target network moves it this fraction of the way towards its online network."""
    n_step: Count = 1
    """The number of rewards in a multi-step return. In SAC, the steps within one earn no entropy bonus."""
    prioritized: bool = False
    """Use prioritized replay, which `priority_exponent`, `beta_start` and `beta_steps` tune."""
    priority_exponent: NonNegative = 0.6
    """Prioritized replay samples in proportion to priority raised to this power."""
    beta_start: Fraction = 0.4
    """β, the exponent of prioritized replay's importance weights, starts at this value."""
    beta_steps: Count = 1_000_000
    """β, the exponent of prioritized replay's importance weights, reaches 1 after this many steps."""

    def defaults(self, task: Task) -> dict[str, Any]:
        sizes = default_sizes(task)
        if self.recurrent:  # The steps of a sequence are much alike, so a batch needs more of them.
            sizes |= {"algo.batch_size": 512, "replay.ratio": 256, "learner.group": 4 if task.images else 16}
        return super().defaults(task) | sizes

    def buffer(self) -> ReplayNeeds:
        if not self.prioritized:
            return ReplayNeeds(self.n_step)
        return ReplayNeeds(self.n_step, self.priority_exponent, self.beta_start, self.beta_steps)
