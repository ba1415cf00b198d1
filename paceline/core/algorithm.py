"""What an algorithm's folder gives the platform: a config dataclass that can build its pieces."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from paceline.core.protocols import Learner, Policy
from paceline.core.settings import AUTO, Count, Fraction, Positive, Settings, Widths
from paceline.core.task import Task


@dataclass(frozen=True)
class ReplayNeeds:
    """The algorithm learns from n-step transitions in sharded replay."""

    n_step: int
    priority_exponent: float = 0.0
    """0 is uniform replay."""
    beta_start: float = 1.0
    beta_steps: int = 1
    actor_priorities: bool = False
    whole_episodes: bool = False

    def beta(self, env_steps: int) -> float:
        """The importance-sampling exponent, annealed to 1."""
        return linear_schedule(self.beta_start, 1.0, self.beta_steps, env_steps)


@dataclass(frozen=True)
class QueueNeeds:
    """The algorithm learns from each rollout once, as it arrives."""

    max_lag: int | None
    """Rollouts more than this many updates old are dropped. None: scale with the number of actors."""


def linear_schedule(start: float, end: float, steps: int, env_steps: int) -> float:
    return start + (end - start) * min(1.0, env_steps / steps)


@dataclass
class Algorithm(Settings, ABC):
    """Subclasses import torch only inside `make_policy` and `make_learner`, so a driver never loads it."""

    action_kinds: ClassVar[tuple[Literal["discrete", "continuous"], ...]]
    structure: ClassVar[tuple[str, ...]] = ("name", "hidden", "normalize_observations")
    """The settings that shape the networks, which a resumed run therefore cannot change."""

    name: str = ""
    lr: Positive = AUTO
    gamma: Fraction = 0.99
    batch_size: Count = AUTO
    hidden: Widths = AUTO
    normalize_observations: bool = False

    @abstractmethod
    def defaults(self, task: Task) -> dict[str, Any]:
        """Values for the `AUTO` settings, this class's and the run's, by dotted key."""

    @abstractmethod
    def buffer(self) -> ReplayNeeds | QueueNeeds: ...

    @abstractmethod
    def make_policy(self, task: Task) -> Policy: ...

    @abstractmethod
    def make_learner(self, task: Task, seed: int, device: str) -> Learner: ...

    def check(self) -> None:
        """Raise `UsageError` for settings that contradict each other."""
