"""How SAC acts."""

import numpy as np
import torch

from paceline.core.data import Observations
from paceline.core.task import Task
from paceline.learners.algorithms.sac.config import SACConfig
from paceline.learners.algorithms.sac.networks import SACModel
from paceline.learners.common.continuous_control.policy import ContinuousPolicy
from paceline.learners.common.device_random import DeviceRandom
from paceline.learners.common.tensors import Tensors


class SACPolicy(ContinuousPolicy[SACModel]):
    """Explores by sampling from the actor's distribution, and otherwise takes its squashed mean."""

    def __init__(self, config: SACConfig, task: Task) -> None:
        super().__init__(SACModel(config, task), task)

    def best_action(self, inputs: Tensors) -> torch.Tensor:
        return self.model.actor(inputs)[0].tanh()

    @torch.inference_mode()
    def sample(
        self, observation: Observations, rng: np.random.Generator, shape: tuple[int, int]
    ) -> np.ndarray:
        mean, log_std = (tensor.numpy(force=True) for tensor in self.model.actor(self.inputs(observation)))
        return np.tanh(mean + np.exp(log_std) * rng.standard_normal(shape, np.float32))

    def sample_on_device(self, inputs: Tensors, rng: DeviceRandom) -> torch.Tensor:
        mean, log_std = self.model.actor(inputs)
        return (mean + log_std.exp() * rng.standard_normal(mean.shape)).tanh()
