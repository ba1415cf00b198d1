"""The warm-up that TD3, TD7, SAC and FlashSAC share."""

import numpy as np
from torch import Tensor

from paceline.core.data import Observations
from paceline.core.protocols import Explorer
from paceline.core.schedules import Scheduled, value_at
from paceline.core.task import Task
from paceline.learners.common.device_random import DeviceRandom
from paceline.learners.common.model import ModelT
from paceline.learners.common.policy import TorchPolicy
from paceline.learners.common.tensors import Tensors


class ContinuousPolicy(TorchPolicy[ModelT]):
    """A policy that explores with uniform actions in [-1, 1] until it has loaded trained weights."""

    can_move = True

    def __init__(self, model: ModelT, task: Task, noise: Scheduled = 0.0) -> None:
        super().__init__(model)
        self._dimensions, self._noise = task.actions, noise

    def explore(self, observation: Observations, explorer: Explorer) -> tuple[np.ndarray, Observations]:
        shape = (len(explorer.ranks), self._dimensions)
        if self.version == 0:
            return explorer.rng.uniform(-1, 1, shape).astype(np.float32), {}
        return self.sample(observation, explorer.rng, shape), {}

    def sample(
        self, observation: Observations, rng: np.random.Generator, shape: tuple[int, int]
    ) -> np.ndarray:
        """Returns actions [environments, dimensions] for after the warm-up: the best, with Gaussian noise."""
        noise = value_at(self._noise, self.env_steps) * rng.standard_normal(shape, np.float32)
        return (self.act(observation) + noise).clip(-1, 1)

    def explore_on_device(self, inputs: Tensors, rows: int, rng: DeviceRandom) -> tuple[Tensor, Tensors]:
        if self.version == 0:
            return 2 * rng.random((rows, self._dimensions)) - 1, {}
        return self.sample_on_device(inputs, rng), {}

    def sample_on_device(self, inputs: Tensors, rng: DeviceRandom) -> Tensor:
        best = self.best_action(inputs)
        return (best + value_at(self._noise, self.env_steps) * rng.standard_normal(best.shape)).clamp(-1, 1)
