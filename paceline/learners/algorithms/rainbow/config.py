"""Rainbow's settings."""

from dataclasses import dataclass
from typing import Annotated, Any

from annotated_types import Ge

from paceline.core.errors import UsageError
from paceline.core.schedules import ScheduledFraction
from paceline.core.settings import AUTO, Count, Fraction, NonNegative, Positive
from paceline.core.task import Task
from paceline.learners.common.builtin_config import CloningConfig, RecurrentConfig

# The columns are for vectors, small grids and screens. Screens get the paper's values, at four frames a step.
DEFAULTS: dict[str, tuple[object, object, object]] = {
    "algo.lr": (1e-3, 5e-4, 6.25e-5),
    "algo.batch_size": (128, 64, 32),
    "algo.hidden": ([128, 128], [128], [512]),
    "algo.target_period": (25, 250, 2_000),
    "algo.beta_steps": (200_000, 1_000_000, 50_000_000),
    "algo.epsilon_steps": (20_000, 100_000, 250_000),
    "algo.noisy_epsilon": (0.05, 0.0, 0.0),
    "replay.ratio": (16, 8, 8),
    "replay.capacity": (100_000, 100_000, 1_000_000),
    "replay.growth": (0.25, 1.0, 1.0),
    "replay.warmup": (1_000, 5_000, 20_000),
    "learner.group": (32, 32, 8),
}


@dataclass
class RainbowConfig(RecurrentConfig, CloningConfig):
    """The settings under `algo` when `algo=rainbow`."""

    action_kinds = ("discrete",)
    can_pick = True
    has_critic = False
    structure = (
        *RecurrentConfig.structure,
        "categorical",
        "dueling",
        "noisy",
        "atoms",
        "v_min",
        "v_max",
        "value_rescaling",
    )

    n_step: Count = 3
    """The number of rewards in a multi-step return. 1 turns multi-step returns off."""
    categorical: bool = True
    """Learn distributions of returns. If false, Rainbow learns mean returns with the Huber loss."""
    value_rescaling: bool = False
    """Learn about the square root of the mean return, with the squared error, as R2D2 does. This needs
    `categorical` and `normalize_rewards` to be false."""
    dueling: bool = True
    """Give the network separate streams for the state's value and the actions' advantages."""
    noisy: bool = True
    """Explore with noisy layers. If false, exploration is ε-greedy."""
    double: bool = True
    """Use double Q-learning, in which the online network chooses the target's action."""
    prioritized: bool = True
    """Use prioritized replay. If false, transitions are sampled uniformly."""

    atoms: Annotated[int, Ge(2)] = 51
    """The number of atoms, the points on which a distribution of returns is defined."""
    v_min: float | None = None
    """The lowest atom of the distribution, in your units of reward. With `null`, the atoms follow the returns
    as they grow; without `normalize_rewards` they span ±10, widened once if the warm-up's rewards need it."""
    v_max: float | None = None
    """The highest atom of the distribution. Set both `v_min` and `v_max`, or neither."""
    noise_sigma: Positive = 0.5
    """σ0, which sets the initial size of the noise in noisy layers."""
    priority_exponent: NonNegative = 0.5
    """Prioritized replay samples in proportion to priority raised to this power."""
    beta_start: Fraction = 0.4
    """β, the exponent of prioritized replay's importance weights, starts at this value."""
    beta_steps: Count = AUTO
    """β, the exponent of prioritized replay's importance weights, reaches 1 after this many steps."""
    target_period: Count = AUTO
    """The number of updates between copies of the online network to the target network."""
    adam_eps: Positive = 1.5e-4
    """The ε that Adam adds to its denominator."""
    max_grad_norm: Positive | None = 10.0
    """Gradients are clipped to this norm."""

    epsilon_end: ScheduledFraction = 0.02
    """Without noisy layers, the exploration rate ε falls from 1 to this value. A schedule here is ε's whole
    course."""
    epsilon_steps: Count = AUTO
    """Without noisy layers, the exploration rate ε reaches `epsilon_end` after this many steps."""
    noisy_epsilon: ScheduledFraction = AUTO
    """The exploration rate ε with noisy layers, or its schedule. Their noise stops changing actions once the
    distributions are sharp, so without ε an underrated action is never tried. Auto is 0.05, or the paper's 0
    with images."""
    actor_epsilons: bool = False
    """Give each environment its own exploration rate ε, from 0.4 down to 0.4⁸, as Ape-X does."""
    actor_priorities: bool = False
    """Let actors compute first priorities, as Ape-X does. If false, a new transition gets the highest
    priority seen so far."""
    whole_episodes: bool = False
    """Hold an episode back from replay until it has ended."""

    def defaults(self, task: Task) -> dict[str, Any]:
        kind = 2 if task.has_screen else 1 if task.images else 0
        chosen: dict[str, Any] = {key: values[kind] for key, values in DEFAULTS.items()}
        if task.sets and not task.images:  # A sample costs as much as its items do together.
            chosen |= {"algo.hidden": [64, 32], "algo.batch_size": 64, "replay.ratio": 4, "learner.group": 8}
        if self.recurrent:  # The steps of a sequence are much alike, so a batch needs many sequences.
            chosen["algo.batch_size"] = 16 * (self.sequence_length or self.usual_sequence_length(task))
            chosen["replay.ratio"] *= 4
            chosen["algo.lr"] *= 3
        return (
            super().defaults(task)
            | chosen
            | ({"algo.normalize_rewards": False} if self.value_rescaling else {})
        )

    def usual_sequence_length(self, task: Task) -> int:
        # With short sequences, the errors of stale states drown the small differences between actions.
        return super().usual_sequence_length(task) if task.images else 64

    def check(self) -> None:
        if (self.v_min is None) != (self.v_max is None):
            raise UsageError("Set both algo.v_min and algo.v_max, or neither to fit them to the rewards.")
        if self.v_min is not None and self.v_max is not None and self.v_min >= self.v_max:
            raise UsageError(f"algo.v_min ({self.v_min}) must be below algo.v_max ({self.v_max}).")
