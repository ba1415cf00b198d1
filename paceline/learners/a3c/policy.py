"""How A3C acts."""

import numpy as np
import torch

from paceline.core.data import Observations
from paceline.core.protocols import Explorer
from paceline.core.task import Task
from paceline.learners.a3c.config import A3C
from paceline.learners.a3c.networks import Model
from paceline.learners.base import TorchPolicy


class A3CPolicy(TorchPolicy):
    model: Model

    def __init__(self, config: A3C, task: Task) -> None:
        super().__init__(Model(config, task))

    @torch.inference_mode()
    def act(self, observation: Observations) -> np.ndarray:
        return self.model.distribution.mode(self._outputs(observation)).numpy()

    @torch.inference_mode()
    def explore(self, observation: Observations, explorer: Explorer) -> tuple[np.ndarray, Observations]:
        outputs, distribution = self._outputs(observation), self.model.distribution
        action = distribution.sample(outputs, explorer.rng)
        return action.numpy(), {"log_prob": distribution.log_prob(outputs, action).numpy()}

    def _outputs(self, observation: Observations) -> torch.Tensor:
        return self.model.policy(self.model.encoder(self.inputs(observation)))
