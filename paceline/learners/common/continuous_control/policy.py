"""The warm-up that TD3, TD7 and SAC share."""

import numpy as np

from paceline.core.data import Observations
from paceline.core.protocols import Explorer
from paceline.core.task import Task
from paceline.learners.common.model import ModelT
from paceline.learners.common.policy import TorchPolicy


class ContinuousPolicy(TorchPolicy[ModelT]):
    """A policy that explores with uniform actions in [-1, 1] until it has loaded trained weights."""

    can_move = True

    def __init__(self, model: ModelT, task: Task) -> None:
        super().__init__(model)
        self._dimensions = task.actions

    def explore(self, observation: Observations, explorer: Explorer) -> tuple[np.ndarray, Observations]:
        shape = (len(explorer.ranks), self._dimensions)
        if self.version == 0:
            return explorer.rng.uniform(-1, 1, shape).astype(np.float32), {}
        return self.sample(observation, explorer.rng, shape), {}

    def sample(
        self, observation: Observations, rng: np.random.Generator, shape: tuple[int, int]
    ) -> np.ndarray:
        """Returns actions of this shape, [environments, dimensions], to explore with after the warm-up."""
        raise NotImplementedError
