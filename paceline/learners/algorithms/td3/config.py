"""TD3's settings."""

from dataclasses import dataclass

from paceline.core.protocols import Learner, Policy
from paceline.core.settings import Count, Fraction, NonNegative
from paceline.core.task import Task
from paceline.learners.common.continuous_control.config import ContinuousControl


@dataclass
class TD3(ContinuousControl):
    name: str = "td3"
    policy_delay: Count = 2
    """Critic updates for each of the actor's and the targets'."""
    exploration_noise: NonNegative = 0.1
    """Its deviation while collecting. Noise is in units of each action dimension's half-range."""
    random_action_probability: Fraction = 0.0
    """The chance of a standard normal action instead."""
    target_noise: NonNegative = 0.2
    """The deviation of target policy smoothing."""
    target_noise_clip: NonNegative = 0.5
    """Its bound."""

    def make_policy(self, task: Task) -> Policy:
        from paceline.learners.algorithms.td3.policy import TD3Policy

        return TD3Policy(self, task)

    def make_learner(self, task: Task, seed: int, device: str) -> Learner:
        from paceline.learners.algorithms.td3.learner import TD3Learner

        return TD3Learner(self, task, seed, device)
