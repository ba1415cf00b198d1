"""The `env` settings."""

from dataclasses import dataclass, field
from typing import Any

from paceline.core.settings import AUTO, Count, Settings


@dataclass
class EnvConfig(Settings):
    id: str = "CartPole-v1"
    """A Gymnasium id, `module:Id` for one that the module registers, or `module:EnvClass`."""
    kwargs: dict[str, Any] = field(default_factory=dict)
    """For the environment's constructor."""
    eval_kwargs: dict[str, Any] = field(default_factory=dict)
    """On top of those, for evaluation."""
    wrappers: list[str | dict[str, Any]] = field(default_factory=list)
    """Innermost first. Each is `module:Class`, or `{name: module:Class, argument: value}`."""
    training_wrappers: list[str | dict[str, Any]] = field(default_factory=list)
    """The same, outside those and left out of evaluation. They cannot change the spaces."""
    frame_stack: Count = AUTO
    """Frames in an observation. Replay stores each once. Auto is 1, or 4 for Atari."""
    clip_rewards: bool = AUTO
    """Clip to ±1 for learning, as auto does for Atari. Reported returns are never clipped."""
    native_vector: bool = AUTO
    """Use the id's own vector implementation instead of a loop, as auto does for TORCS."""
