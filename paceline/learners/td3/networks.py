"""TD3's actor and twin critics. Actions are in [-1, 1]."""

import torch
from torch import Tensor, nn

from paceline.core.task import Task
from paceline.learners.inputs import Inputs, Tensors
from paceline.learners.networks import MLP, Encoder
from paceline.learners.td3.config import TD3


class Actor(nn.Module):
    def __init__(self, config: TD3, task: Task) -> None:
        super().__init__()
        self.encoder = Encoder(task)
        self.head = MLP([self.encoder.width, *config.hidden, task.actions])

    def forward(self, inputs: Tensors) -> Tensor:
        return self.head(self.encoder(inputs)).tanh()


class Critics(nn.Module):
    """Two Q functions. They share only the convolutions, if there are any."""

    def __init__(self, config: TD3, task: Task) -> None:
        super().__init__()
        self.encoder = Encoder(task)
        widths = [self.encoder.width + task.actions, *config.hidden, 1]
        self.q1, self.q2 = MLP(widths), MLP(widths)

    def forward(self, inputs: Tensors, action: Tensor) -> Tensor:
        """[B, 2]"""
        pair = torch.cat([self.encoder(inputs), action], dim=1)
        return torch.cat([self.q1(pair), self.q2(pair)], dim=1)

    def first(self, inputs: Tensors, action: Tensor) -> Tensor:
        return self.q1(torch.cat([self.encoder(inputs), action], dim=1))


class Model(nn.Module):
    def __init__(self, config: TD3, task: Task) -> None:
        super().__init__()
        self.inputs = Inputs(task, config.normalize_observations)
        self.actor = Actor(config, task)
