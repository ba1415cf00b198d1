"""The messages between a run's gateway and the workers that answer its calls.

A worker connects, and says who it is. The gateway then sends a message for each call, and the worker replies
with lists of `Answer`. An episode has a new number at each worker, so an unknown number begins one.
"""

from typing import Any, NamedTuple

from paceline.core.data import Observations
from paceline.core.reports import Episode


class Training(NamedTuple):
    """The greeting of an actor, which takes the place of any earlier one with its index."""

    actor: int


class Evaluating(NamedTuple):
    """The greeting of an evaluation, which gets the next `episodes` that begin."""

    episodes: int


class Turn(NamedTuple):
    """One call. Unless it ends its episode, it needs an answer."""

    episode: int
    frame: Observations
    reward: float | None
    costs: list[float]
    terminated: bool = False
    truncated: bool = False
    result: Episode | None = None
    """What an episode that ends here is logged as, unless its beginning is unknown."""


class Left(NamedTuple):
    """Says that the outcome of an episode's last action will never be known."""

    episode: int
    result: Episode | None


class TrainingEnded(NamedTuple):
    """Tells an actor to go on answering without recording, so that evaluations can still get episodes."""


Message = Turn | Left | TrainingEnded
Answer = tuple[int, Any]
"""An episode's number with the environment's own action, or with None if the network has overflowed."""
