"""The settings that all of Paceline's own algorithms have."""

from dataclasses import dataclass
from typing import Any, ClassVar

from paceline.core.algorithm import Algorithm
from paceline.core.recurrence import RecurrentAlgorithm
from paceline.core.settings import AUTO
from paceline.core.task import Task


@dataclass
class BuiltInConfig(Algorithm):
    """The settings that let an algorithm learn equally well in any units of observation and reward."""

    structure = (*Algorithm.structure, "normalize_rewards")
    first_revision: ClassVar[dict[str, Any]] = {"normalize_rewards": False}

    normalize_observations: bool = AUTO
    """Standardise observations by running statistics, apart from bytes of images, one-hot codes and masks.
    Auto is true, or false for an algorithm of your own."""
    normalize_rewards: bool = AUTO
    """Learn from rewards in a unit that follows the size of the returns. Auto is true. Reported returns and
    values are always in your own units."""

    def defaults(self, task: Task) -> dict[str, Any]:
        return {"algo.normalize_observations": True, "algo.normalize_rewards": True}


@dataclass
class RecurrentConfig(BuiltInConfig, RecurrentAlgorithm):
    """The settings of those of Paceline's own algorithms that can also be recurrent."""

    structure = tuple(dict.fromkeys([*BuiltInConfig.structure, *RecurrentAlgorithm.structure]))
    first_revision = BuiltInConfig.first_revision | RecurrentAlgorithm.first_revision
