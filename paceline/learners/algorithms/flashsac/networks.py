"""FlashSAC's actor and critics. B is the batch, A the action's dimensions and Z the atoms.

A network that is given `peers` is in training mode: it normalises by the rows of all those learners.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from paceline.core.task import Task
from paceline.learners.algorithms.flashsac.config import EXPANSION, FlashSACConfig
from paceline.learners.algorithms.flashsac.layers import BatchNorm, RMSNorm, Stack, UnitLinear
from paceline.learners.common.encoders import Encoder
from paceline.learners.common.model import ActingModel
from paceline.learners.common.networks import Activation, activation_of
from paceline.learners.common.peers import Peers
from paceline.learners.common.tensors import Tensors

ATOMS = 101
LOG_STD_RANGE = (-10.0, 2.0)


class Block(nn.Module):
    """A residual block. If it is given the width of its `inputs`, it starts with a linear layer."""

    def __init__(self, stack: Stack, inputs: int | None, width: int, activation: Activation) -> None:
        super().__init__()
        self._activation, inner = activation, EXPANSION * width
        self.entry = UnitLinear(stack, inputs, width) if inputs else nn.Identity()
        self.widen, self.inner_norm = UnitLinear(stack, width, inner), BatchNorm(stack, inner)
        self.narrow, self.outer_norm = UnitLinear(stack, inner, width), BatchNorm(stack, width)
        self._has_few_inputs = inputs is not None and 3 * inputs <= width

    def forward(self, given: Tensor, peers: Peers | None) -> Tensor:
        x = self.entry(given)
        # Both layers are linear, and with few inputs it is cheaper to multiply their weights first.
        widened = given @ self.widen(self.entry.weight) if self._has_few_inputs else self.widen(x)
        inner = self._activation(self.inner_norm(widened, peers))
        return x + self._activation(self.outer_norm(self.narrow(inner), peers))


class Network(nn.Module):
    """Batch normalisation of the input, a block for each width, RMS normalisation and a linear head."""

    def __init__(
        self, stack: Stack, inputs: int, widths: Sequence[int], outputs: int, activation: Activation
    ) -> None:
        super().__init__()
        self._stack = stack
        self.input_norm = BatchNorm(stack, inputs)
        entries = [inputs, *(a if a != b else None for a, b in pairwise(widths))]
        self.blocks = nn.ModuleList(
            Block(stack, entry, width, activation) for entry, width in zip(entries, widths, strict=True)
        )
        self.output_norm = RMSNorm(stack, widths[-1])
        self.head = UnitLinear(stack, widths[-1], outputs, bias=True)

    def forward(self, x: Tensor, peers: Peers | None = None, wanted: int | None = None) -> Tensor:
        """Turns rows [B, inputs] into each copy's outputs [*stack, B, outputs].

        Rows after the first `wanted` only add to the batch's statistics, and have no output.
        """
        x = self.input_norm(x.expand(*self._stack, -1, -1), peers)
        for block in self.blocks:
            x = block(x, peers)
        return self.head(self.output_norm(x[..., :wanted, :]))


class Actor(nn.Module):
    """The network that gives the Gaussian whose samples `squashed_sample` turns into actions."""

    def __init__(self, config: FlashSACConfig, task: Task) -> None:
        super().__init__()
        self.encoder = Encoder(config, task)
        widths = [math.ceil(width / 2) for width in config.hidden]
        self.network = Network((), self.encoder.width, widths, 2 * task.actions, activation_of(config))

    def forward(self, states: Sequence[Tensors], peers: Peers | None = None) -> tuple[Tensor, Tensor]:
        """Passes the states together, and returns the mean and the log deviation [B, A] for the first."""
        features = [self.encoder(state) for state in states]
        mean, free = self.network(torch.cat(features), peers, features[0].shape[0]).chunk(2, dim=1)
        low, high = LOG_STD_RANGE
        return mean, (high + low) / 2 + (high - low) / 2 * free.tanh()


class DistributionalCritics(nn.Module):
    """Two critics of the distribution of returns, which share only the encoder."""

    def __init__(self, config: FlashSACConfig, task: Task) -> None:
        super().__init__()
        self.encoder = Encoder(config, task, acts=False)
        inputs = self.encoder.width + task.actions
        self.network = Network((2,), inputs, config.hidden, ATOMS, activation_of(config))

    def forward(self, pairs: Sequence[tuple[Tensors, Tensor]], peers: Peers | None = None) -> Tensor:
        """Passes the pairs of states and actions together, and returns the logits [2, B, Z] for the first."""
        rows = [torch.cat([self.encoder(state), action], 1) for state, action in pairs]
        return self.network(torch.cat(rows), peers, rows[0].shape[0])


class FlashSACModel(ActingModel):
    """The part of FlashSAC that acts. The critics stay with the learner."""

    def __init__(self, config: FlashSACConfig, task: Task) -> None:
        super().__init__(config, task)
        self.actor = Actor(config, task)
