"""TD3's settings."""

from dataclasses import dataclass

from paceline.core.schedules import ScheduledFraction, ScheduledNonNegative
from paceline.core.settings import Count, NonNegative
from paceline.learners.common.continuous_control.config import ContinuousControlConfig


@dataclass
class TD3Config(ContinuousControlConfig):
    """The settings under `algo` when `algo=td3`."""

    policy_delay: Count = 2
    """The number of critic updates for each update of the policy and the target networks."""
    exploration_noise: ScheduledNonNegative = 0.1
    """The standard deviation of the noise added to actions while collecting, in units of half of each
    action dimension's range, or its schedule."""
    random_action_probability: ScheduledFraction = 0.0
    """The probability that a standard normal action replaces the policy's while collecting, or its
    schedule."""
    target_noise: NonNegative = 0.2
    """The standard deviation of target smoothing noise, in units of half of each action dimension's range."""
    target_noise_clip: NonNegative = 0.5
    """Target smoothing noise is clipped to ± this value."""
    saturation_weight: NonNegative = 0.1
    """The weight of a cost that keeps the actor from getting stuck at an action's bound. At 0, the
    loss is the paper's."""
