"""The `env` settings."""

from dataclasses import dataclass, field
from typing import Any

from paceline.core.settings import AUTO, Count, Settings


@dataclass
class EnvConfig(Settings):
    id: str = "CartPole-v1"
    kwargs: dict[str, Any] = field(default_factory=dict)
    eval_kwargs: dict[str, Any] = field(default_factory=dict)
    wrappers: list[str | dict[str, Any]] = field(default_factory=list)
    training_wrappers: list[str | dict[str, Any]] = field(default_factory=list)
    frame_stack: Count = AUTO
    clip_rewards: bool = AUTO
    native_vector: bool = AUTO
