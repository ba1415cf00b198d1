"""How TD3 acts."""

import numpy as np
import torch

from paceline.core.data import Observations
from paceline.core.schedules import value_at
from paceline.core.task import Task
from paceline.learners.algorithms.td3.config import TD3Config
from paceline.learners.algorithms.td3.networks import TD3Model
from paceline.learners.common.continuous_control.policy import ContinuousPolicy
from paceline.learners.common.device_random import DeviceRandom
from paceline.learners.common.tensors import Tensors


class TD3Policy(ContinuousPolicy[TD3Model]):
    """Takes the actor's action, and explores by adding Gaussian noise to it."""

    def __init__(self, config: TD3Config, task: Task) -> None:
        super().__init__(TD3Model(config, task), task, config.exploration_noise)
        self._random_probability = config.random_action_probability

    def best_action(self, inputs: Tensors) -> torch.Tensor:
        return self.model.actor(inputs)

    def sample(
        self, observation: Observations, rng: np.random.Generator, shape: tuple[int, int]
    ) -> np.ndarray:
        action = super().sample(observation, rng, shape)
        if probability := value_at(self._random_probability, self.env_steps):
            replaced = rng.random((shape[0], 1)) < probability
            action = np.where(replaced, rng.standard_normal(shape, np.float32).clip(-1, 1), action)
        return action

    def sample_on_device(self, inputs: Tensors, rng: DeviceRandom) -> torch.Tensor:
        action = super().sample_on_device(inputs, rng)
        if probability := value_at(self._random_probability, self.env_steps):
            replaced = rng.random((len(action), 1)) < probability
            action = rng.standard_normal(action.shape).clamp(-1, 1).where(replaced, action)
        return action
