"""Layers that the algorithms share."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

LARGE = 1_000_000  # weights, which then no longer fit in a core's cache


def linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """x Wᵀ + b. A CPU multiplies a large matrix by a small batch sooner with the matrix on the left."""
    if weight.numel() < LARGE:
        return nn.functional.linear(x, weight, bias)
    return torch.addmm(bias[:, None], weight, x.T).T


class MLP(nn.Module):
    """Linear layers of the given widths, with a ReLU between them and none after the last."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(inputs, outputs) for inputs, outputs in pairwise(widths))

    def forward(self, x: Tensor) -> Tensor:
        for i, layer in enumerate(self.layers):
            x = layer(x.relu_() if i else x)
        return x


def return_scale(reward: Tensor, discount: Tensor) -> Tensor:
    """How large returns may get: what the typical reward adds up to for ever, or else the largest one."""
    # An untrained agent may end most n-step transitions early, which says nothing of a trained one's horizon.
    ongoing = discount.where(discount > 0, torch.nan).nanmedian().nan_to_num(0)
    horizon = 1 / (1 - ongoing).clamp(min=1e-3)
    return torch.maximum(reward.mean().abs() * horizon, reward.abs().max())
