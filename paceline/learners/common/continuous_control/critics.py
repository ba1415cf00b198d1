"""Clipped double Q-learning (Fujimoto et al. 2018), for the algorithms with continuous actions."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from paceline.core.data import Batch
from paceline.core.task import Task
from paceline.learners.common.builtin_config import BuiltInConfig
from paceline.learners.common.encoders import Encoder
from paceline.learners.common.history import Seen
from paceline.learners.common.networks import activation_of
from paceline.learners.common.rewards import Rescaling, RewardScale


class Critics(nn.Module):
    """Two Q functions that share only the encoder. Their layers are stacked, so one product serves both."""

    def __init__(self, config: BuiltInConfig, task: Task) -> None:
        super().__init__()
        self.encoder = Encoder(config, task, acts=False)
        self._activation = activation_of(config)
        widths = [self.encoder.width + task.actions, *config.hidden, 1]
        first, second = ([nn.Linear(*shape) for shape in pairwise(widths)] for _ in range(2))
        pairs = list(zip(first, second, strict=True))
        self.weights = nn.ParameterList(torch.stack([a.weight.T, b.weight.T]) for a, b in pairs)
        self.biases = nn.ParameterList(torch.stack([a.bias, b.bias])[:, None] for a, b in pairs)

    def forward(self, inputs: Seen, action: Tensor) -> Tensor:
        """Returns both critics' values [B, 2]."""
        return self._values(inputs, action, list(self.weights), list(self.biases)).T

    def first(self, inputs: Seen, action: Tensor) -> Tensor:
        """Returns the first critic's values [B]."""
        return self._values(inputs, action, [w[0] for w in self.weights], [b[0] for b in self.biases])

    def outputs(self) -> list[Tensor]:
        """Returns the parameters of the last layers, in which the values are linear."""
        return [self.weights[-1], self.biases[-1]]

    def _values(self, inputs: Seen, action: Tensor, weights: list[Tensor], biases: list[Tensor]) -> Tensor:
        x = torch.cat([self.encoder(inputs), action], dim=1).expand(*weights[0].shape[:-2], -1, -1)
        affine = torch.baddbmm if x.dim() == 3 else torch.addmm
        for weight, bias in zip(weights[:-1], biases[:-1], strict=True):
            x = self._activation(affine(bias, x, weight))
        # A matrix product with a single column would be slower than this sum.
        return (x * weights[-1].mT).sum(-1) + biases[-1][..., 0]


def smoothed_action(action: Tensor, normal: Tensor, sigma: float, clip: float) -> Tensor:
    """Adds clipped noise to actions and keeps them in bounds (target policy smoothing, eq. 14)."""
    return (action + (sigma * normal).clamp(-clip, clip)).clamp(-1, 1)


def clipped_double_q_target(reward: Tensor, discount: Tensor, next_q: Tensor) -> Tensor:
    """Returns y = r + γ min(Q1', Q2') (eq. 10). `next_q` is [B, 2], and the other tensors are [B]."""
    return reward + discount * next_q.amin(1)


def critic_loss(q: Tensor, target: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the sum of both critics' mean squared errors, and each transition's mean absolute error [B].

    `q` is [B, 2], and `target` and `weight` are [B].
    """
    error = q - target[:, None]
    return (weight * error.square().sum(1)).mean(), error.detach().abs().mean(1)


def without_padding(values: Tensor, batch: Batch[Tensor]) -> Tensor:
    """Zeroes the values [B] of rows that only pad a sequence. The others keep a weight of 1."""
    return values * batch.weight.sign()


def follow_rewards(rewards: RewardScale, group: Batch[Tensor], online: Critics, target: Critics) -> Rescaling:
    """Moves the unit of rewards to suit a group, and rescales the critics so that their values still hold."""
    rescaling = rewards.follow(group.reward, group.discount)
    rescaling.preserve([*online.outputs(), *target.outputs()])
    return rescaling
