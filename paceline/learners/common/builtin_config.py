"""The settings that all of Paceline's own algorithms have."""

from dataclasses import dataclass
from typing import Any, Literal

from paceline.core.algorithm import Algorithm
from paceline.core.recurrence import RecurrentAlgorithm
from paceline.core.settings import AUTO, NonNegative
from paceline.core.task import Task


@dataclass
class BuiltInConfig(Algorithm):
    """The settings that let an algorithm learn equally well in any units of observation and reward."""

    structure = (*Algorithm.structure, "normalize_rewards", "activation")

    normalize_observations: bool = AUTO
    """Standardise observations by running statistics, apart from bytes of images, one-hot codes and masks.
    Auto is true, or false for an algorithm of your own."""
    normalize_rewards: bool = AUTO
    """Learn from rewards in a unit that follows the size of the returns. Auto is true. Reported returns and
    values are always in your own units."""

    activation: Literal["relu", "tanh", "elu", "gelu", "silu"] | None = None
    """The activation of the layers in `algo.hidden`: `relu`, `tanh`, `elu`, `gelu` or `silu`. `null` gives
    ReLU, and ELU where TD7's paper has it."""

    def defaults(self, task: Task) -> dict[str, Any]:
        return {"algo.normalize_observations": True, "algo.normalize_rewards": True}


@dataclass
class RecurrentConfig(BuiltInConfig, RecurrentAlgorithm):
    """The settings of those of Paceline's own algorithms that can also be recurrent."""

    structure = tuple(dict.fromkeys([*BuiltInConfig.structure, *RecurrentAlgorithm.structure]))


@dataclass
class CloningConfig(BuiltInConfig):
    """The setting with which an algorithm that uses replay can learn from a dataset alone."""

    cloning_weight: NonNegative | None = None
    """With `actors.count=0`, the weight of the term that keeps the policy near the recorded actions. `null`
    gives 1, which is the strength in the papers. Lower it to depart further from the data."""
