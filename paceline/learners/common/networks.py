"""Layers that the algorithms share."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

LARGE_LAYER = 1_000_000  # A layer with this many weights does not fit in a core's cache.


def linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Returns x Wᵀ + b. A CPU multiplies a large matrix by a small batch faster with the matrix first."""
    if weight.numel() < LARGE_LAYER:
        return nn.functional.linear(x, weight, bias)
    return torch.addmm(bias[:, None], weight, x.T).T


class MLP(nn.Module):
    """Linear layers of the given widths, with an in-place activation between them and none after the last."""

    def __init__(self, widths: Sequence[int], activation: Callable[[Tensor], Tensor] = torch.relu_) -> None:
        super().__init__()
        self._activation = activation
        self.layers = nn.ModuleList(nn.Linear(inputs, outputs) for inputs, outputs in pairwise(widths))

    def forward(self, x: Tensor) -> Tensor:
        for i, layer in enumerate(self.layers):
            x = layer(self._activation(x) if i else x)
        return x
