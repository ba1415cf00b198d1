"""The settings under the config key `env`."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from annotated_types import Len

from paceline.core.schedules import ScheduledNumber
from paceline.core.settings import AUTO, Count, Positive, Settings

Ranges = dict[str, Annotated[list[int | float], Len(2, 2)]]
"""The `[low, high]` of each attribute, by its name."""


@dataclass
class EnvConfig(Settings):
    """The settings that say which environment to train on and how to wrap it."""

    id: str = "CartPole-v1"
    """The environment is a Gymnasium id, `module:Id` if a module registers it, `module:EnvClass`, or
    `module:function` for a function that returns an environment or a PettingZoo game."""
    kwargs: dict[str, Any] = field(default_factory=dict)
    """These keyword arguments go to the environment's constructor."""
    eval_kwargs: dict[str, Any] = field(default_factory=dict)
    """These keyword arguments add to or override `env.kwargs` during evaluation."""
    wrappers: list[str | dict[str, Any]] = field(default_factory=list)
    """Wrappers are listed innermost first, as `module:Class` or `{name: module:Class, argument: value}`."""
    training_wrappers: list[str | dict[str, Any]] = field(default_factory=list)
    """These wrappers go outside `env.wrappers`, in training only. They cannot change the spaces."""
    action_bound: Positive | None = None
    """Actions whose Box declares no bounds stay within ± this. Without it, an ordinary environment is
    refused. A batched simulator's actions then stay unbounded with PPO and A3C, and otherwise within ±1."""
    frame_stack: Count = AUTO
    """An observation stacks this many frames, which replay stores once each. Auto is 1, or 4 for Atari."""
    clip_rewards: bool = AUTO
    """Clips rewards to ±1 for learning, but never in reported returns. Auto is true only for Atari."""
    native_vector: bool = AUTO
    """Uses the environment's own vector version, not a loop. Auto is true for TORCS and EnvPool, and a
    batched simulator has no other."""
    curriculum: dict[str, ScheduledNumber] = field(default_factory=dict)
    """These attributes of each training environment follow their schedules, and are set between episodes."""
    randomize: Ranges = field(default_factory=dict)
    """These attributes of each training environment are drawn afresh before every episode, evenly from their
    `[low, high]`. An integer stays one if both ends are integers."""
    totals: list[str] = field(default_factory=lambda: ["cost"])
    """These numbers in every step's `info` are summed over an episode, and reported as `total.NAME`."""
    leave_out: list[str] = field(default_factory=list)
    """The networks do not see these parts of an observation, which are named by their keys."""
    allow_running_statistics: bool = False
    """Turns the refusal of wrappers such as `NormalizeObservation` into a warning. Their statistics are not
    saved, so this is for a run that already has one, or for statistics that only shape training rewards."""
