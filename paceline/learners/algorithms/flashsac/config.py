"""FlashSAC's settings."""

from dataclasses import dataclass
from typing import Any

from paceline.core.algorithm import Resources
from paceline.core.errors import UsageError
from paceline.core.settings import AUTO, Count, Fraction
from paceline.core.task import Task
from paceline.learners.common.builtin_config import CloningConfig
from paceline.learners.common.continuous_control.config import default_sizes, is_small

EXPANSION = 4  # A residual block is this many times as wide inside.
MANY_ENVS, MANY_SENSORS, LARGEST_BATCH = 256, 64, 2048


@dataclass
class FlashSACConfig(CloningConfig):
    """The settings under `algo` when `algo=flashsac`."""

    action_kinds = ("continuous",)

    tau: Fraction = 0.01
    """Each update moves the target critics this fraction of the way towards the online ones."""
    n_step: Count = AUTO
    """The number of rewards in a multi-step return. Auto is 1 or 3, by the device and the task's size."""

    def defaults(self, task: Task) -> dict[str, Any]:
        return super().defaults(task) | default_sizes(task)

    def defaults_for(self, task: Task, resources: Resources) -> dict[str, Any]:
        """Returns the published sizes on a GPU, and on a CPU those that two cores can train."""
        envs, warmup = resources.envs, default_sizes(task)["replay.warmup"]
        many = envs >= MANY_ENVS
        if resources.gpu or many:
            hidden, batch_size, lr, n_step = [256, 256] if resources.gpu else [128], 512, 3e-4, 1
        elif is_small(task):
            hidden, batch_size, lr, n_step = [64], 128, 1e-3, 1
        else:  # A higher rate and an earlier start make up for the small network and batch.
            hidden, warmup = [128], warmup // 2
            if task.images:
                batch_size, lr, n_step = 128, 6e-4, 3
            elif task.frame_bytes > 4 * MANY_SENSORS:  # Longer returns help here, but hold HalfCheetah back.
                batch_size, lr, n_step = 256, 4.5e-4, 3
            else:
                batch_size, lr, n_step = 256, 6e-4, 1
        if many:  # These get two updates for a step of them all, and others one for each step.
            batch_size, n_step, warmup = min(2 * envs, LARGEST_BATCH), 3, min(100 * envs, 100_000)
        return {
            "algo.hidden": hidden,
            "algo.batch_size": batch_size,
            "algo.lr": [[0, lr], [50_000_000 if many else 1_000_000, lr / 2]],
            "algo.n_step": n_step,
            "replay.ratio": 2 * batch_size / envs if many else batch_size,
            "replay.warmup": warmup,
        }

    @property
    def work_per_sample(self) -> int:
        return 2 * 2 * EXPANSION * super().work_per_sample  # A block has two layers, and sees s and s'.

    def count_weights(self, task: Task) -> int:
        return 3 * super().count_weights(task) + self.work_per_sample * 9 // 8  # The actor is half as wide.

    def check(self) -> None:
        if not self.normalize_rewards:
            raise UsageError(
                "FlashSAC's critics hold only returns within ±5, so it needs algo.normalize_rewards. "
                "Leave that on, or use algo=sac."
            )
