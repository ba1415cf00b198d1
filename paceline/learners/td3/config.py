"""TD3's settings. Noise is in units of each action dimension's half-range."""

from dataclasses import dataclass

from paceline.core.protocols import Learner, Policy
from paceline.core.settings import Count, Fraction, NonNegative
from paceline.core.task import Task
from paceline.learners.continuous import ContinuousControl


@dataclass
class TD3(ContinuousControl):
    name: str = "td3"
    policy_delay: Count = 2
    exploration_noise: NonNegative = 0.1
    random_action_probability: Fraction = 0.0
    target_noise: NonNegative = 0.2
    target_noise_clip: NonNegative = 0.5

    def make_policy(self, task: Task) -> Policy:
        from paceline.learners.td3.policy import TD3Policy

        return TD3Policy(self, task)

    def make_learner(self, task: Task, seed: int, device: str) -> Learner:
        from paceline.learners.td3.learner import TD3Learner

        return TD3Learner(self, task, seed, device)
