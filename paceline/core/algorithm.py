"""The base class of algorithms: a dataclass of settings that can build a policy and a learner."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar

from paceline.core.limits import Budgets
from paceline.core.naming import find_class
from paceline.core.protocols import Learner, Policy
from paceline.core.schedules import ScheduledPositive
from paceline.core.settings import AUTO, Convolutions, Count, Fraction, Natural, Settings, Widths
from paceline.core.task import USUAL_ROWS, VECTOR, ActionKind, Task

MIN_PRIORITY = 1e-6  # This lets a transition whose error is zero be drawn again.


@dataclass(frozen=True)
class ReplayNeeds:
    """Declares that an algorithm learns from n-step transitions in sharded replay."""

    n_step: int
    priority_exponent: float = 0.0
    """Transitions are drawn in proportion to their priority to this power. 0 gives uniform replay."""
    beta_start: float = 1.0
    beta_steps: int = 1
    actor_priorities: bool = False
    """Whether the actors' policy computes the first priorities. Otherwise they are the highest so far."""
    whole_episodes: bool = False
    """Whether an episode's transitions are held back from replay until it has ended."""

    def beta(self, env_steps: int) -> float:
        """Returns the importance-sampling exponent, which rises from `beta_start` to 1 over `beta_steps`."""
        return linear_schedule(self.beta_start, 1.0, self.beta_steps, env_steps)


@dataclass(frozen=True)
class QueueNeeds:
    """Declares that an algorithm learns from each rollout once, as it arrives."""

    max_lag: int | None
    """Rollouts more than this many updates old are dropped. None chooses a bound from the actor count."""
    pause_actors: bool = False
    """Whether actors wait for new weights, instead of collecting rollouts that would exceed `max_lag`."""
    minibatches: int = 1
    """The number of parts into which the learner splits a batch."""


@dataclass(frozen=True)
class Resources:
    """What a run trains with, as far as an algorithm's sizes may follow it."""

    gpu: bool
    envs: int
    """The number of environments over all actors."""


def linear_schedule(start: float, end: float, steps: int, env_steps: int) -> float:
    return start + (end - start) * min(1.0, env_steps / steps)


@dataclass
class Algorithm(Settings, ABC):
    """An algorithm's settings, with the methods that build its policy and its learner.

    Subclasses import torch only inside `make_policy` and `make_learner`, so that the driver never loads it.
    """

    action_kinds: ClassVar[tuple[ActionKind, ...]]
    """The kinds of action space that the algorithm can handle."""
    takes_unbounded_actions: ClassVar[bool] = False
    """Whether it can handle a task whose actions are `unbounded`. Otherwise such actions get a bound."""
    structure: ClassVar[tuple[str, ...]] = (
        "hidden", "convolutions", "normalize_observations", "normalize_images", "precise_observations",
        "critic_only", "self_play", "picks", "item_width", "item_layers", "item_heads",
    )  # fmt: skip
    """The settings that shape the networks, which a resumed run therefore cannot change."""
    has_critic: ClassVar[bool] = True
    """False if the network that learns values also acts. The parts in `critic_only` are then left out."""
    can_pick: ClassVar[bool] = False
    """Whether the networks can give each item of a set a score, as `picks` asks."""

    name: str = ""
    """The algorithm, which `algo=` chooses: a built-in one by its name, or your own as `module:Class`. With
    `auto`, it follows the actions and the other settings."""
    lr: ScheduledPositive = AUTO
    """The learning rate of the Adam optimiser, or its schedule."""
    gamma: Fraction = 0.99
    """The discount factor of future rewards. A3C and PPO also take a schedule."""
    batch_size: Count = AUTO
    """The number of transitions that one update trains on."""
    hidden: Widths = AUTO
    """The widths of the layers after the encoder. In Rainbow, the last is the width of each dueling
    stream."""
    convolutions: Convolutions | None = None
    """The convolution layers for images, each as `[channels, kernel, stride]`. `null` gives DQN's layers for
    images of at least 36 pixels a side, and `[[16,3,1]]` for smaller ones."""
    encoder: str | None = None
    """Your own torch module, as `module:Class`, that encodes observations in place of the convolutions."""
    encoder_kwargs: dict[str, Any] = field(default_factory=dict)
    """The keyword arguments for the constructor of `algo.encoder`."""
    normalize_observations: bool = False
    """Whether observations are standardised by running statistics. Images of bytes, one-hot codes and masks
    never are."""
    normalize_images: bool = AUTO
    """Whether `normalize_observations` also covers images of floats. Auto is true."""
    precise_observations: bool = AUTO
    """Whether observations in float64, or of large integers, stay in float64 until their mean is subtracted.
    False halves their size in replay, and keeps only seven digits. Auto follows `normalize_observations`."""
    mask_actions: bool = AUTO
    """Whether the policy keeps to the environment's action mask, if it gives one. Auto is true."""
    critic_only: list[str] = AUTO
    """Only the critics see these parts of an observation, which are named by their keys, so the trained
    policy does not need them. Auto is `critic` and `privileged_state`, where there is also another part."""
    picks: str | None = None
    """The key of the Sequence, Graph or Box of [items, features] from which a Discrete action picks one item
    by its index. An observation that is no Dict has the key `observation`."""
    item_width: Count = 32
    """The number of features that the networks compute for each item of a set, and each node of a graph."""
    item_layers: Count | None = None
    """The number of layers in which items learn of each other. News crosses one edge of a graph in each.
    `null` gives 1 for a set, and 3 for a graph."""
    item_heads: Natural = 0
    """The number of attention heads with which each item looks at every other. With 0, an item sees only the
    mean and the maximum of the others' features, which is faster."""
    policies: dict[str, str] = field(default_factory=dict)
    """In a multi-agent environment, the name of each policy with a shell-style pattern for its agents. By
    default, agents with equal spaces share one."""
    self_play: bool = AUTO
    """Whether a game's one policy also plays a pool of its earlier weights, in every seat, and is scored
    against them. Auto is true if the game has two agents, and random moves show that they are rivals."""
    opponents: str | None = None
    """In a multi-agent environment, the agents that match this pattern are played by a pool of their policy's
    earlier weights, and only the others are trained and scored."""
    limits: Budgets = field(default_factory=dict)
    """Numbers in `info` by name, each with a budget that the mean of its total over an episode must stay
    within. Each name joins `env.totals`."""

    @property
    def costs(self) -> tuple[str, ...]:
        """The names in `limits`, in the order in which their values follow each reward."""
        return tuple(sorted(self.limits))

    @cached_property
    def encoder_class(self) -> type | None:
        """The class that `encoder` names.

        It is cached so that it travels with the config, even to workers that could not import it.
        """
        if self.encoder is None:
            return None
        from torch import nn

        return find_class(self.encoder, nn.Module, "algo.encoder")

    @property
    def has_pool(self) -> bool:
        """Whether earlier weights are kept as opponents."""
        return self.self_play is True or bool(self.opponents)

    @property
    def clips_inputs(self) -> bool:
        """Whether every network input is clipped, so that an infinite one does no harm."""
        return self.normalize_observations and self.normalize_images

    @abstractmethod
    def defaults(self, task: Task) -> dict[str, Any]:
        """Returns values for the `AUTO` settings of this algorithm and of the run, by dotted key."""

    def defaults_for(self, task: Task, resources: Resources) -> dict[str, Any]:
        """Returns defaults that come before those of `defaults`. A resumed run keeps the values it had."""
        return {}

    @abstractmethod
    def buffer(self) -> ReplayNeeds | QueueNeeds:
        """Declares the algorithm's data path, from which the platform builds its writer, store and feed."""

    @abstractmethod
    def make_policy(self, task: Task) -> Policy: ...

    @abstractmethod
    def make_learner(self, task: Task, seed: int, device: str) -> Learner: ...

    @property
    def work_per_sample(self) -> int:
        """Roughly the multiply-adds of one network for one transition, for choosing the learner's threads."""
        return sum(width**2 for width in self.hidden)

    def count_outputs(self, task: Task) -> int:
        """Returns how many numbers the network gives for one observation, for the memory check."""
        return min(task.actions, USUAL_ROWS) if task.picks in task.varying else task.actions

    def count_weights(self, task: Task) -> int:
        """Returns roughly how many weights the network has after its convolutions, for the memory check."""
        inputs = task.stacked_shape(VECTOR)[0] if VECTOR in task.fields and not self.encoder else 0
        return sum(a * b for a, b in pairwise([inputs, *self.hidden, self.count_outputs(task)]))

    def check(self) -> None:
        """Raises `UsageError` for settings that contradict each other."""
