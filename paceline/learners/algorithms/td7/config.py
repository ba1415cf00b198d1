"""TD7's settings."""

from dataclasses import dataclass
from typing import Any

from paceline.core.schedules import ScheduledNonNegative
from paceline.core.settings import Count, NonNegative
from paceline.core.task import Task
from paceline.learners.common.builtin_config import CloningConfig
from paceline.learners.common.continuous_control.config import default_sizes

TRAINED_NETWORKS = 5  # These are two embeddings, the actor and two critics.


@dataclass
class TD7Config(CloningConfig):
    """The settings under `algo` when `algo=td7`."""

    action_kinds = ("continuous",)

    n_step: Count = 1
    """The number of rewards in a multi-step return. The embeddings learn to predict as many steps ahead."""
    priority_exponent: NonNegative = 0.4
    """Replay samples in proportion to a transition's error, counted as at least 1, raised to this power."""
    target_period: Count = 250
    """The number of updates between two copies to the target networks and to the fixed embeddings."""
    policy_delay: Count = 2
    """The number of critic updates for each update of the policy."""
    exploration_noise: ScheduledNonNegative = 0.1
    """The standard deviation of the noise added to actions while collecting, in units of half of each
    action dimension's range, or its schedule."""
    target_noise: NonNegative = 0.2
    """The standard deviation of target smoothing noise, in units of half of each action dimension's range."""
    target_noise_clip: NonNegative = 0.5
    """Target smoothing noise is clipped to ± this value."""
    saturation_weight: NonNegative = 0.1
    """The weight of a cost that keeps the actor from getting stuck at an action's bound. At 0, the
    loss is the paper's."""

    @property
    def embedding_width(self) -> int:
        """The size of each embedding, which is the width of the first hidden layer."""
        return self.hidden[0]

    def defaults(self, task: Task) -> dict[str, Any]:
        return super().defaults(task) | default_sizes(task)

    def count_weights(self, task: Task) -> int:
        # Each network has about three more square layers than a plain one, to take in the embeddings.
        return TRAINED_NETWORKS * (super().count_weights(task) + 3 * self.embedding_width**2)
