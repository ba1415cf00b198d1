"""What `algo.limits` means wherever it is used: its budgets, and the costs that travel behind each reward."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np

from paceline.core.data import Rollout
from paceline.core.nesting import dotted
from paceline.core.reports import TOTAL_PREFIX

ROUNDING = 1e-6  # A sum of float32 costs may pass a budget that it equals in principle by this share.
MULTIPLIER_PREFIX = "multiplier/"
"""The prefix of the metric that gives each limit's multiplier, in units of reward for one of its cost."""


class _DottedNames:
    """Tells the config's validation that `outer.inner` is one name, although its dot made it a group."""

    def __get_pydantic_core_schema__(self, source: object, handler: Any) -> Any:
        from pydantic_core import core_schema  # Actors import this module, and never validate.

        return core_schema.no_info_before_validator_function(
            lambda given: dotted(given) if isinstance(given, dict) else given, handler(source)
        )


Budgets = Annotated[dict[str, float], _DottedNames()]


def overrun(total: float, budget: float) -> float:
    """Returns by how much a total passes its budget, or a negative margin. Rounding counts as neither."""
    return total - budget if abs(total - budget) > ROUNDING * abs(budget) else 0.0


def excess(totals: Mapping[str, float], budgets: Mapping[str, float]) -> float:
    """Returns 0 if every limit is kept, and otherwise the sum of the overruns, as shares of their budgets."""
    return sum(max(0.0, overrun(totals[name], limit)) / (abs(limit) or 1) for name, limit in budgets.items())


def score_excess(stats: Mapping[str, float], budgets: Mapping[str, float], kept: bool | None = None) -> float:
    """Returns the excess by which runs rank, given a score's means and the run's own `kept_limits`."""
    found = excess({name: stats.get(TOTAL_PREFIX + name, 0.0) for name in budgets}, budgets)
    return max(found, ROUNDING) if kept is False else found


def rewards_alone(steps: Rollout[np.ndarray]) -> np.ndarray:
    """Returns a view of the rewards without any costs."""
    return steps.reward if steps.reward.ndim == steps.episode_step.ndim else steps.reward[..., 0]


def weighed(rewards: Any, weights: Sequence[float]) -> Any:
    """Turns rewards with their costs [..., 1 + K], as an array or a tensor, into one number each."""
    return sum(weight * rewards[..., i] for i, weight in enumerate(weights))
