"""How TD7 acts."""

import torch

from paceline.core.task import Task
from paceline.learners.algorithms.td7.config import TD7Config
from paceline.learners.algorithms.td7.networks import TD7Model
from paceline.learners.common.continuous_control.policy import ContinuousPolicy
from paceline.learners.common.tensors import Tensors


class TD7Policy(ContinuousPolicy[TD7Model]):
    """Takes the actor's action, and explores by adding Gaussian noise to it."""

    def __init__(self, config: TD7Config, task: Task) -> None:
        super().__init__(TD7Model(config, task), task, config.exploration_noise)

    def best_action(self, inputs: Tensors) -> torch.Tensor:
        return self.model.actor(inputs, self.model.embeddings.zs(inputs))
