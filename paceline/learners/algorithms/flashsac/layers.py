"""FlashSAC's layers, each of which can project its weights back to a fixed length.

Each holds a `stack` of independent copies, so one product serves both critics. Rows are [*stack, B, width].
"""

import math
from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor, nn

from paceline.learners.common.peers import Peers

MOMENTUM = 0.01
BATCH_EPSILON, RMS_EPSILON, LENGTH_EPSILON = 1e-5, 1e-6, 1e-12
Stack = tuple[int, ...]


class Projected(nn.Module, ABC):
    """A layer whose weights stay on a sphere, so that the size of Adam's steps keeps its meaning."""

    @abstractmethod
    def project(self) -> None: ...


@torch.no_grad()
def project_weights(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, Projected):
            layer.project()


def _set_length(weights: Tensor, length: float, dim: int) -> None:
    weights.mul_(length * (weights.square().sum(dim, keepdim=True) + LENGTH_EPSILON).rsqrt())


class UnitLinear(Projected):
    """A linear layer in which each unit's incoming weights have length 1. Only a head has a bias."""

    def __init__(self, stack: Stack, inputs: int, outputs: int, *, bias: bool = False) -> None:
        super().__init__()
        copies = [nn.init.orthogonal_(torch.empty(inputs, outputs)) for _ in range(math.prod(stack))]
        self.weight = nn.Parameter(torch.stack(copies).view(*stack, inputs, outputs))
        self.bias = nn.Parameter(torch.zeros(*stack, 1, outputs)) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.weight if self.bias is None else x @ self.weight + self.bias

    def project(self) -> None:
        _set_length(self.weight, 1.0, -2)


class RMSNorm(Projected):
    """Gives each row a mean square of 1, and then a gain whose sum of squares is its width."""

    def __init__(self, stack: Stack, width: int) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(*stack, 1, width))

    def forward(self, x: Tensor) -> Tensor:
        return x * ((x * x).mean(-1, keepdim=True) + RMS_EPSILON).rsqrt() * self.gain

    def project(self) -> None:
        _set_length(self.gain, math.sqrt(self.gain.shape[-1]), -1)


class BatchNorm(Projected):
    """Batch normalisation whose gain and shift together have a sum of squares equal to their width."""

    statistics: Tensor
    """The running mean and variance. They share a tensor, because a compiled update is checked against each
    tensor's change, and a mean's may be no more than rounding."""

    def __init__(self, stack: Stack, width: int) -> None:
        super().__init__()
        ones = torch.ones(*stack, 1, width)
        self.gain, self.shift = nn.Parameter(ones.clone()), nn.Parameter(0 * ones)
        self.register_buffer("statistics", torch.stack([0 * ones, ones]))

    def forward(self, x: Tensor, peers: Peers | None) -> Tensor:
        """Normalises by the rows of all the `peers`, or without them by the running statistics."""
        if peers is None:
            mean, variance = self.statistics.unbind()
            scale = self.gain * (variance + BATCH_EPSILON).rsqrt()
            return torch.addcmul(self.shift - mean * scale, x, scale)
        with torch.no_grad():
            mean = peers.average(x.mean(-2, keepdim=True))
            centred = x - mean
            variance = peers.average((centred * centred).mean(-2, keepdim=True))
            usable = variance < math.inf  # Adam skips a batch with a NaN, and so must the statistics.
            self.statistics.lerp_(torch.stack([mean, variance]).where(usable, self.statistics), MOMENTUM)
        return _Normalise.apply(x, self.gain, self.shift, centred, (variance + BATCH_EPSILON).rsqrt(), peers)

    def project(self) -> None:
        squares = (self.gain.square() + self.shift.square()).mean(-1, keepdim=True)
        factor = (squares + LENGTH_EPSILON).rsqrt()
        self.gain.mul_(factor)
        self.shift.mul_(factor)


class _Normalise(torch.autograd.Function):
    """Batch normalisation's output and gradient (Ioffe and Szegedy 2015), with means over all learners."""

    @staticmethod
    def forward(
        context: Any,
        x: Tensor,
        gain: Tensor,
        shift: Tensor,
        centred: Tensor,
        inverse_std: Tensor,
        peers: Peers,
    ) -> Tensor:
        scale = gain * inverse_std
        context.save_for_backward(centred, inverse_std, scale)
        context.peers = peers
        return torch.addcmul(shift, centred, scale)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        centred, inverse_std, scale = context.saved_tensors
        of_shift = gradient.sum(-2, keepdim=True)
        of_gain = (gradient * centred).sum(-2, keepdim=True) * inverse_std
        of_x = None
        if context.needs_input_grad[0]:
            means = context.peers.average(torch.stack([of_shift, of_gain * inverse_std]) / centred.shape[-2])
            through_mean, through_variance = -scale * means
            of_x = torch.addcmul(through_mean, gradient, scale).addcmul_(centred, through_variance)
        return of_x, of_gain, of_shift, None, None, None
