"""Clipped double Q-learning (Fujimoto et al. 2018), for the algorithms with continuous actions."""

import torch
from torch import Tensor, nn

from paceline.core.algorithm import Algorithm
from paceline.core.task import Task
from paceline.learners.encoders import Encoder
from paceline.learners.inputs import Tensors
from paceline.learners.networks import MLP


class Critics(nn.Module):
    """Two Q functions. They share only the encoder."""

    def __init__(self, config: Algorithm, task: Task) -> None:
        super().__init__()
        self.encoder = Encoder(config, task)
        widths = [self.encoder.width + task.actions, *config.hidden, 1]
        self.q1, self.q2 = MLP(widths), MLP(widths)

    def forward(self, inputs: Tensors, action: Tensor) -> Tensor:
        """[B, 2]"""
        pair = torch.cat([self.encoder(inputs), action], dim=1)
        return torch.cat([self.q1(pair), self.q2(pair)], dim=1)

    def first(self, inputs: Tensors, action: Tensor) -> Tensor:
        return self.q1(torch.cat([self.encoder(inputs), action], dim=1))


def clipped_double_q_target(reward: Tensor, discount: Tensor, next_q: Tensor) -> Tensor:
    """y = r + γ min(Q1', Q2') (eq. 10). reward and discount [B], next_q [B, 2] -> [B]"""
    return reward + discount * next_q.amin(1)


def critic_loss(q: Tensor, target: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """The sum of both critics' mean squared errors, and each transition's mean absolute error [B].

    q [B, 2], target and weight [B]
    """
    error = q - target[:, None]
    return (weight * error.square().sum(1)).mean(), error.detach().abs().mean(1)
