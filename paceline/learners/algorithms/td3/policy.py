"""How TD3 acts."""

import numpy as np
import torch

from paceline.core.data import Observations
from paceline.core.protocols import Explorer
from paceline.core.task import Task
from paceline.learners.algorithms.td3.config import TD3Config
from paceline.learners.algorithms.td3.networks import Model
from paceline.learners.common.policy import TorchPolicy
from paceline.learners.common.tensors import Tensors


class TD3Policy(TorchPolicy):
    model: Model

    def __init__(self, config: TD3Config, task: Task) -> None:
        super().__init__(Model(config, task))
        self._sigma = config.exploration_noise
        self._random_probability = config.random_action_probability
        self._dimensions = task.actions

    def best_action(self, inputs: Tensors) -> torch.Tensor:
        return self.model.actor(inputs)

    def explore(self, observation: Observations, explorer: Explorer) -> tuple[np.ndarray, Observations]:
        shape = (len(explorer.ranks), self._dimensions)
        if self.version == 0:  # warm-up
            return explorer.rng.uniform(-1, 1, shape).astype(np.float32), {}
        noise = self._sigma * explorer.rng.standard_normal(shape, np.float32)
        action = self.act(observation) + noise
        if self._random_probability:
            replaced = explorer.rng.random((shape[0], 1)) < self._random_probability
            action = np.where(replaced, explorer.rng.standard_normal(shape, np.float32), action)
        return action.clip(-1, 1), {}
