"""Building blocks for config dataclasses. The platform checks values against these annotations."""

from typing import Annotated, Any

from annotated_types import Ge, Gt, Le, Len, MinLen

Count = Annotated[int, Ge(1)]
Natural = Annotated[int, Ge(0)]
Positive = Annotated[float, Gt(0)]
NonNegative = Annotated[float, Ge(0)]
Fraction = Annotated[float, Ge(0), Le(1)]
Widths = Annotated[list[Count], MinLen(1)]
Convolutions = Annotated[list[Annotated[list[Count], Len(3, 3)]], MinLen(1)]
"""[channels, kernel, stride] of each layer."""

AUTO: Any = "???"
"""The default of a setting that is chosen to suit the algorithm and environment. Hydra's "missing"."""

OPERATIONAL = (
    "run.", "runtime.", "checkpoint.", "wandb.",
    "learner.device", "learner.threads", "learner.graph", "actors.timeout",
)  # fmt: skip
"""Settings that do not change what a run measures."""
LIMITS = ("run.steps", "run.seconds", "run.episodes", "run.target_return")
"""The settings that end a run."""


class Settings:
    """Base of config dataclasses: unknown keys and non-finite numbers are errors."""

    __pydantic_config__: Any = {"extra": "forbid", "allow_inf_nan": False}  # noqa: RUF012
