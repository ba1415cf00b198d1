"""Settings that may change as a run goes on: either a number, or pairs of step and value."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any

import numpy as np

from paceline.core.settings import Fraction, NonNegative, Positive

Scheduled = float | list[list[float]]
"""A constant, or `[[step, value], ...]`. Straight lines join the pairs, and the end values hold beyond."""
FORM = "a schedule is pairs of step and value, with rising steps, such as [[0,1e-3],[1e6,1e-4]]"


def value_at(setting: Scheduled, step: int) -> float:
    return float(np.interp(step, *np.transpose(setting))) if isinstance(setting, list) else setting


def highest(setting: Scheduled) -> float:
    return max(value for _, value in setting) if isinstance(setting, list) else setting


@dataclass(frozen=True)
class _OrSchedule:
    """Tells the config's validation to take a `constant`, or a schedule of values from `low` to `high`."""

    constant: object
    low: float = -math.inf
    high: float = math.inf

    def __get_pydantic_core_schema__(self, _: object, handler: Any) -> Any:
        from pydantic_core import core_schema  # Actors import this module, and never validate.

        return core_schema.no_info_wrap_validator_function(
            self._check, handler.generate_schema(self.constant)
        )

    def _check(self, given: object, check_constant: Any) -> Scheduled:
        from pydantic_core import PydanticCustomError

        if not isinstance(given, list):
            return check_constant(given)
        if not (given and all(map(_is_pair, given)) and all(a[0] < b[0] for a, b in pairwise(given))):
            raise PydanticCustomError("schedule", FORM)
        if not all(self.low <= value <= self.high for _, value in given):
            limits = {"low": f"{self.low:g}", "high": f"{self.high:g}"}
            raise PydanticCustomError("schedule", "its values should be from {low} to {high}", limits)
        return given


def _is_pair(pair: object) -> bool:
    if not (isinstance(pair, list) and len(pair) == 2):
        return False
    return all(type(number) in (int, float) and math.isfinite(number) for number in pair) and pair[0] >= 0


ScheduledNumber = Annotated[Scheduled, _OrSchedule(float)]
ScheduledPositive = Annotated[Scheduled, _OrSchedule(Positive, low=0)]
"""A positive constant, or a schedule, which may also fall to 0."""
ScheduledNonNegative = Annotated[Scheduled, _OrSchedule(NonNegative, low=0)]
ScheduledFraction = Annotated[Scheduled, _OrSchedule(Fraction, low=0, high=1)]
