"""SAC's settings."""

from dataclasses import dataclass
from typing import Any

from paceline.core.schedules import ScheduledNumber, ScheduledPositive
from paceline.core.settings import AUTO
from paceline.core.task import Task
from paceline.learners.common.continuous_control.config import ContinuousControlConfig


@dataclass
class SACConfig(ContinuousControlConfig):
    """The settings under `algo` when `algo=sac`."""

    initial_temperature: ScheduledPositive | None = AUTO
    """The first value of α, the weight of entropy against reward, in your units of reward. Auto is `null`,
    which means 1 in the unit that `normalize_rewards` chooses. With a schedule, α follows that and is not
    learned."""
    learn_temperature: bool = True
    """Adjust the temperature α so that the policy's entropy stays at `target_entropy`."""
    target_entropy: ScheduledNumber | None = None
    """The entropy that the policy should keep, in nats with actions scaled to [-1, 1], or its schedule. With
    `null`, it is minus the number of action dimensions."""

    def defaults(self, task: Task) -> dict[str, Any]:
        return super().defaults(task) | {"algo.initial_temperature": None}
