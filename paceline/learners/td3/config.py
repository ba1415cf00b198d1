"""TD3's settings. Noise is in units of each action dimension's half-range."""

from dataclasses import dataclass
from typing import Any

from paceline.core.algorithm import Algorithm, ReplayNeeds
from paceline.core.protocols import Learner, Policy
from paceline.core.settings import Count, Fraction, NonNegative
from paceline.core.task import Task


@dataclass
class TD3(Algorithm):
    action_kinds = ("continuous",)

    name: str = "td3"
    tau: Fraction = 0.005
    policy_delay: Count = 2
    exploration_noise: NonNegative = 0.1
    random_action_probability: Fraction = 0.0
    target_noise: NonNegative = 0.2
    target_noise_clip: NonNegative = 0.5

    n_step: Count = 1
    prioritized: bool = False
    priority_exponent: NonNegative = 0.6
    beta_start: Fraction = 0.4
    beta_steps: Count = 1_000_000

    def defaults(self, task: Task) -> dict[str, Any]:
        small = not task.images and task.frame_bytes <= 4 * 10
        batch_size = 128 if small else 256
        return {
            "algo.lr": 1e-3 if small else 3e-4,
            "algo.batch_size": batch_size,
            "algo.hidden": [128, 128] if small else [256, 256],
            "replay.ratio": batch_size,
            "replay.capacity": 100_000 if task.images else 1_000_000,
            "replay.warmup": 1_000 if small else 10_000,
            "actors.envs": 2,
            "eval.every": 2_000 if small else 5_000,
            "learner.group": 8 if task.images else 32,
        }

    def buffer(self) -> ReplayNeeds:
        exponent = self.priority_exponent if self.prioritized else 0.0
        return ReplayNeeds(self.n_step, exponent, self.beta_start, self.beta_steps)

    def make_policy(self, task: Task) -> Policy:
        from paceline.learners.td3.policy import TD3Policy

        return TD3Policy(self, task)

    def make_learner(self, task: Task, seed: int, device: str) -> Learner:
        from paceline.learners.td3.learner import TD3Learner

        return TD3Learner(self, task, seed, device)
