"""TD3's actor. Actions are in [-1, 1]."""

from torch import Tensor, nn

from paceline.core.task import Task
from paceline.learners.algorithms.td3.config import TD3Config
from paceline.learners.common.encoders import Encoder
from paceline.learners.common.inputs import Inputs
from paceline.learners.common.networks import MLP
from paceline.learners.common.tensors import Tensors


class Actor(nn.Module):
    def __init__(self, config: TD3Config, task: Task) -> None:
        super().__init__()
        self.encoder = Encoder(config, task)
        self.head = MLP([self.encoder.width, *config.hidden, task.actions])

    def forward(self, inputs: Tensors) -> Tensor:
        return self.head(self.encoder(inputs)).tanh()


class Model(nn.Module):
    def __init__(self, config: TD3Config, task: Task) -> None:
        super().__init__()
        self.inputs = Inputs(task, config.normalize_observations)
        self.actor = Actor(config, task)
