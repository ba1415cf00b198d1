"""Layers that the algorithms share."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from paceline.core.task import VECTOR, Task, is_screen
from paceline.learners.inputs import Tensors

# (channels, kernel, stride) of each convolution.
SCREEN_LAYERS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))  # Mnih et al. 2015
GRID_LAYERS = ((16, 3, 1),)  # Young and Tian 2019, for MinAtar


class Encoder(nn.Module):
    """Each image through convolutions, joined with the vector into [B, width]."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.width = task.stacked_shape(VECTOR)[0] if VECTOR in task.fields else 0
        self.convolutions = nn.ModuleDict()
        for name in task.images:
            shape = task.stacked_shape(name)
            channels, height, width = shape
            layers: list[nn.Module] = []
            for outputs, kernel, stride in SCREEN_LAYERS if is_screen(shape) else GRID_LAYERS:
                layers += [nn.Conv2d(channels, outputs, kernel, stride), nn.ReLU(inplace=True)]
                channels, height, width = (
                    outputs,
                    (height - kernel) // stride + 1,
                    (width - kernel) // stride + 1,
                )
            self.convolutions[name] = nn.Sequential(*layers, nn.Flatten())
            self.width += channels * height * width

    def forward(self, inputs: Tensors) -> Tensor:
        parts = [convolve(inputs[name]) for name, convolve in self.convolutions.items()]
        if VECTOR in inputs:
            parts.append(inputs[VECTOR])
        return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)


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
    horizon = 1 / (1 - discount.median()).clamp(min=1e-3)
    return torch.maximum(reward.mean().abs() * horizon, reward.abs().max())
