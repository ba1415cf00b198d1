"""Building blocks for config dataclasses. The platform checks values against these annotations."""

from dataclasses import FrozenInstanceError
from typing import Annotated, Any, ClassVar, Self

from annotated_types import Ge, Gt, Le, Len, MinLen

Count = Annotated[int, Ge(1)]
Natural = Annotated[int, Ge(0)]
Positive = Annotated[float, Gt(0)]
NonNegative = Annotated[float, Ge(0)]
Fraction = Annotated[float, Ge(0), Le(1)]
Widths = Annotated[list[Count], MinLen(1)]
Convolutions = Annotated[list[Annotated[list[Count], Len(3, 3)]], MinLen(1)]
"""The `[channels, kernel, stride]` of each convolution layer."""

AUTO: Any = "???"
"""The default of a setting that is chosen to suit the algorithm and the environment. It is Hydra's marker of
a missing value, and has the type `Any` so that a field of any type can default to it."""

OPERATIONAL = (
    "run.", "runtime.", "checkpoint.", "wandb.",
    "learner.device", "learner.threads", "learner.graph", "learner.compile",
    "actors.timeout", "actors.servers", "actors.max_wait",
)  # fmt: skip
"""The settings that do not change what a run measures. A name that ends in a dot stands for a group."""
LIMITS = ("run.steps", "run.seconds", "run.episodes", "run.updates", "run.target_return")
"""The settings that end a run."""


class Settings:
    """The base of config dataclasses, which makes unknown keys and non-finite numbers errors."""

    __pydantic_config__: ClassVar[dict[str, object]] = {"extra": "forbid", "allow_inf_nan": False}

    def freeze(self) -> Self:
        """Forbids changes to these settings and their groups.

        `frozen=True` could not do that, as a user's plain dataclass cannot derive from a frozen one.
        """
        vars(self)["_frozen"] = True
        for value in vars(self).values():
            if isinstance(value, Settings):
                value.freeze()
        return self

    def __setattr__(self, name: str, value: object) -> None:
        if "_frozen" in vars(self) and name in getattr(self, "__dataclass_fields__", ()):
            raise FrozenInstanceError(f"The setting '{name}' is part of a plan, and cannot be changed.")
        super().__setattr__(name, value)
