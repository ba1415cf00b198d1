"""How TD7 acts."""

import numpy as np
import torch

from paceline.core.data import Observations
from paceline.core.schedules import value_at
from paceline.core.task import Task
from paceline.learners.algorithms.td7.config import TD7Config
from paceline.learners.algorithms.td7.networks import TD7Model
from paceline.learners.common.continuous_control.policy import ContinuousPolicy
from paceline.learners.common.tensors import Tensors


class TD7Policy(ContinuousPolicy[TD7Model]):
    """Takes the actor's action, and explores by adding Gaussian noise to it."""

    def __init__(self, config: TD7Config, task: Task) -> None:
        super().__init__(TD7Model(config, task), task)
        self._sigma = config.exploration_noise

    def best_action(self, inputs: Tensors) -> torch.Tensor:
        return self.model.actor(inputs, self.model.embeddings.zs(inputs))

    def sample(
        self, observation: Observations, rng: np.random.Generator, shape: tuple[int, int]
    ) -> np.ndarray:
        noise = value_at(self._sigma, self.env_steps) * rng.standard_normal(shape, np.float32)
        return (self.act(observation) + noise).clip(-1, 1)
