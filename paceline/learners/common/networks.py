"""Layers that the algorithms share."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from paceline.learners.common.builtin_config import BuiltInConfig

LARGE_LAYER = 1_000_000  # A layer with this many weights does not fit in a core's cache.


Activation = Callable[[Tensor], Tensor]
ACTIVATIONS: dict[str, Activation] = {
    "relu": torch.relu_,
    "tanh": torch.tanh_,
    "elu": nn.functional.elu_,
    "gelu": nn.functional.gelu,
    "silu": nn.functional.silu,
}


def activation_of(config: BuiltInConfig, usual: str = "relu") -> Activation:
    """Returns the chosen activation, which may overwrite its argument."""
    return ACTIVATIONS[config.activation or usual]


def linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Returns x Wᵀ + b. A CPU multiplies a large matrix by a small batch faster with the matrix first."""
    if weight.numel() < LARGE_LAYER or x.dim() > 2:
        return nn.functional.linear(x, weight, bias)
    return torch.addmm(bias[:, None], weight, x.T).T


class MLP(nn.Module):
    """Linear layers of the given widths, with an in-place activation between them and none after the last."""

    def __init__(self, widths: Sequence[int], activation: Activation = torch.relu_) -> None:
        super().__init__()
        self._activation = activation
        self.layers = nn.ModuleList(nn.Linear(inputs, outputs) for inputs, outputs in pairwise(widths))

    def forward(self, x: Tensor) -> Tensor:
        for i, layer in enumerate(self.layers):
            x = layer(self._activation(x) if i else x)
        return x
