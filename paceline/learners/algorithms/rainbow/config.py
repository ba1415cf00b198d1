"""Rainbow's settings."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from annotated_types import Ge

from paceline.core.algorithm import ReplayNeeds
from paceline.core.errors import UsageError
from paceline.core.protocols import Learner, Policy
from paceline.core.settings import AUTO, Count, Fraction, NonNegative, Positive
from paceline.core.task import Task
from paceline.learners.common.builtin_config import BuiltIn

# For vectors, small grids, and screens (the paper's, at four frames a step).
DEFAULTS: dict[str, tuple[Any, Any, Any]] = {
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
class Rainbow(BuiltIn):
    action_kinds = ("discrete",)
    structure = (*BuiltIn.structure, "categorical", "dueling", "noisy", "atoms", "v_min", "v_max")
    first_revision = BuiltIn.first_revision | {"noisy_epsilon": 0.0}

    name: str = "rainbow"
    n_step: Count = 3
    """Rewards in a return. 1 turns multi-step returns off."""
    categorical: bool = True
    """Learn distributions of returns. Without, the loss is Huber's."""
    dueling: bool = True
    """Separate streams for value and advantages."""
    noisy: bool = True
    """Explore with noisy layers. Without, ε-greedily."""
    double: bool = True
    """The online network chooses the target's action."""
    prioritized: bool = True
    """Prioritized replay."""

    atoms: Annotated[int, Ge(2)] = 51
    """Points of the distribution."""
    v_min: float | None = None
    """The lowest atom, in your units of reward. `null`: the support follows the returns as they grow.
    Without `normalize_rewards` it is then ±10, widened once if the warm-up's rewards call for it."""
    v_max: float | None = None
    """The highest atom. Set both ends, or neither."""
    noise_sigma: Positive = 0.5
    """σ0 of the noisy layers."""
    priority_exponent: NonNegative = 0.5
    """How strongly priorities weigh in sampling."""
    beta_start: Fraction = 0.4
    """The importance weights' first exponent."""
    beta_steps: Count = AUTO
    """Steps until that exponent reaches 1."""
    target_period: Count = AUTO
    """Updates between copies to the target network."""
    adam_eps: Positive = 1.5e-4
    """Adam's ε."""
    max_grad_norm: Positive | None = 10.0
    """Gradients are clipped to this norm."""

    epsilon_end: Fraction = 0.02
    """Without noisy layers, ε falls from 1 to this."""
    epsilon_steps: Count = AUTO
    """The steps that it takes."""
    noisy_epsilon: Fraction = field(default=AUTO, kw_only=True)
    """With noisy layers, ε stays at this. Their noise stops changing actions once the distributions are
    sharp, so an action that is better than it looks is never tried. Auto is 0.05, or the paper's 0 with
    images."""
    actor_epsilons: bool = False
    """Ape-X: each environment has its own ε, from 0.4 down to 0.4⁸."""
    actor_priorities: bool = False
    """Ape-X: actors compute first priorities. Otherwise they are the highest seen."""
    whole_episodes: bool = False
    """Hold an episode back from replay until it has ended."""

    def defaults(self, task: Task) -> dict[str, Any]:
        kind = 2 if task.has_screen else 1 if task.images else 0
        return super().defaults(task) | {key: values[kind] for key, values in DEFAULTS.items()}

    def count_outputs(self, task: Task) -> int:
        return task.actions * (self.atoms if self.categorical else 1)

    def count_weights(self, task: Task) -> int:
        return super().count_weights(task) * (2 if self.noisy else 1)

    def check(self) -> None:
        if (self.v_min is None) != (self.v_max is None):
            raise UsageError("Set both algo.v_min and algo.v_max, or neither to fit them to the rewards.")
        if self.v_min is not None and self.v_max is not None and self.v_min >= self.v_max:
            raise UsageError(f"algo.v_min ({self.v_min}) must be below algo.v_max ({self.v_max}).")

    def buffer(self) -> ReplayNeeds:
        return ReplayNeeds(
            self.n_step,
            self.priority_exponent if self.prioritized else 0.0,
            self.beta_start,
            self.beta_steps,
            self.actor_priorities and self.prioritized,
            self.whole_episodes,
        )

    def make_policy(self, task: Task) -> Policy:
        from paceline.learners.algorithms.rainbow.policy import RainbowPolicy

        return RainbowPolicy(self, task)

    def make_learner(self, task: Task, seed: int, device: str) -> Learner:
        from paceline.learners.algorithms.rainbow.learner import RainbowLearner

        return RainbowLearner(self, task, seed, device)
