"""What an algorithm's folder gives the platform: a config dataclass that can build its pieces."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Any, ClassVar

from annotated_types import Ge, Le

from paceline.core.naming import find_class
from paceline.core.protocols import Learner, Policy, StatelessPolicy
from paceline.core.settings import AUTO, Convolutions, Count, Fraction, Positive, Settings, Widths
from paceline.core.task import REVISION, VECTOR, ActionKind, Task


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
    pause_actors: bool = False
    """Actors wait for new weights, instead of collecting what would exceed `max_lag`."""


def linear_schedule(start: float, end: float, steps: int, env_steps: int) -> float:
    return start + (end - start) * min(1.0, env_steps / steps)


@dataclass
class Algorithm(Settings, ABC):
    """Subclasses import torch only inside `make_policy` and `make_learner`, so a driver never loads it."""

    action_kinds: ClassVar[tuple[ActionKind, ...]]
    structure: ClassVar[tuple[str, ...]] = ("hidden", "convolutions", "normalize_observations", "revision")
    """The settings that shape the networks, which a resumed run therefore cannot change."""
    first_revision: ClassVar[dict[str, Any]] = {}
    """The settings that the first release lacked, with the values that it behaved by."""

    name: str = ""
    """Set by `algo=`: one of ours, or yours as `module:Class`."""
    lr: Positive = AUTO
    """Adam's learning rate."""
    gamma: Fraction = 0.99
    """The discount."""
    batch_size: Count = AUTO
    """Transitions in an update."""
    hidden: Widths = AUTO
    """Layer widths after the encoder. In Rainbow the last is that of each dueling stream."""
    convolutions: Convolutions | None = None
    """`[channels, kernel, stride]` of each layer. `null`: DQN's from 36 pixels up, else `[[16,3,1]]`."""
    encoder: str | None = None
    """Your torch module, as `module:Class`, in place of the convolutions."""
    encoder_kwargs: dict[str, Any] = field(default_factory=dict)
    """For its constructor."""
    normalize_observations: bool = False
    """Standardise observations by running statistics, apart from bytes of images, one-hot codes and masks."""
    revision: Annotated[int, Ge(1), Le(REVISION)] = field(default=AUTO, kw_only=True)
    """Which release's rules scale observations and rewards. Auto is 2, or 1 for a run stored without this key
    and for a hub, so that workers of that release can join it."""

    @cached_property
    def encoder_class(self) -> type | None:
        """Cached, so that it travels to workers with the config even where they could not import it."""
        if self.encoder is None:
            return None
        from torch import nn

        return find_class(self.encoder, nn.Module, "algo.encoder")

    @abstractmethod
    def defaults(self, task: Task) -> dict[str, Any]:
        """Values for the `AUTO` settings, this class's and the run's, by dotted key."""

    @abstractmethod
    def buffer(self) -> ReplayNeeds | QueueNeeds:
        """Declares the algorithm's data path, from which the platform builds its writer, store and feed."""

    @abstractmethod
    def make_policy(self, task: Task) -> Policy | StatelessPolicy: ...

    @abstractmethod
    def make_learner(self, task: Task, seed: int, device: str) -> Learner: ...

    def count_outputs(self, task: Task) -> int:
        """Returns how many numbers the network gives for one observation, for the memory check."""
        return task.actions

    def count_weights(self, task: Task) -> int:
        """Returns roughly how many weights the network has after its convolutions, for the memory check."""
        inputs = task.stacked_shape(VECTOR)[0] if VECTOR in task.fields and not self.encoder else 0
        return sum(a * b for a, b in pairwise([inputs, *self.hidden, self.count_outputs(task)]))

    def check(self) -> None:
        """Raise `UsageError` for settings that contradict each other."""
