"""How SAC acts."""

import numpy as np
import torch

from paceline.core.data import Observations
from paceline.core.protocols import Explorer
from paceline.core.task import Task
from paceline.learners.algorithms.sac.config import SACConfig
from paceline.learners.algorithms.sac.networks import Model
from paceline.learners.common.policy import TorchPolicy
from paceline.learners.common.tensors import Tensors


class SACPolicy(TorchPolicy):
    model: Model

    def __init__(self, config: SACConfig, task: Task) -> None:
        super().__init__(Model(config, task))
        self._dimensions = task.actions

    def best_action(self, inputs: Tensors) -> torch.Tensor:
        return self.model.actor(inputs)[0].tanh()

    @torch.inference_mode()
    def explore(self, observation: Observations, explorer: Explorer) -> tuple[np.ndarray, Observations]:
        shape = (len(explorer.ranks), self._dimensions)
        if self.version == 0:  # warm-up
            return explorer.rng.uniform(-1, 1, shape).astype(np.float32), {}
        mean, log_std = (tensor.numpy() for tensor in self.model.actor(self.inputs(observation)))
        return np.tanh(mean + np.exp(log_std) * explorer.rng.standard_normal(shape, np.float32)), {}
