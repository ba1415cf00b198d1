"""TD7's embeddings, actor and critics. As in the paper, `zs` embeds a state and `zsa` a state and action."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from paceline.core.task import Task
from paceline.learners.algorithms.td7.config import TD7Config
from paceline.learners.common.encoders import Encoder
from paceline.learners.common.model import ActingModel
from paceline.learners.common.networks import MLP, activation_of
from paceline.learners.common.tensors import Tensors


def average_l1_norm(x: Tensor) -> Tensor:
    """Returns x / mean|x| for each row, so that an embedding can neither collapse nor grow without bound."""
    return x / _mean_size(x)


def _mean_size(x: Tensor) -> Tensor:
    return x.abs().mean(-1, keepdim=True).clamp(min=1e-8)


class Head(MLP):
    """An MLP of `average_l1_norm(project(x))` and some embeddings, side by side.

    The first layer takes each part by itself, which saves computing a gradient for the fixed ones.
    """

    def forward(self, x: Tensor, project: nn.Linear, *embeddings: Tensor) -> Tensor:  # type: ignore[override]
        first, *later = cast(list[nn.Linear], self.layers)
        own, *others = first.weight.chunk(1 + len(embeddings), 1)
        if 4 * project.in_features <= project.out_features:  # Then it is cheaper to multiply the weights.
            x = linear(x, own @ project.weight, own @ project.bias) / _mean_size(project(x)) + first.bias
        else:
            x = linear(average_l1_norm(project(x)), own, first.bias)
        for embedding, weight in zip(embeddings, others, strict=True):
            x = torch.addmm(x, embedding, weight.T)
        for layer in later:
            x = layer(self._activation(x))
        return x


class Embeddings(nn.Module):
    """The networks zs = f(s) and zsa = g(zs, a), which are trained so that zsa predicts the next zs."""

    def __init__(self, config: TD7Config, task: Task) -> None:
        super().__init__()
        width = config.embedding_width
        self.encoder = Encoder(config, task)
        self.f = MLP([self.encoder.width, *config.hidden, width], activation_of(config, "elu"))
        self.g = MLP([width + task.actions, *config.hidden, width], activation_of(config, "elu"))

    def zs(self, inputs: Tensors) -> Tensor:
        return average_l1_norm(self.f(self.encoder(inputs)))

    def zsa(self, zs: Tensor, action: Tensor) -> Tensor:
        return self.g(torch.cat([zs, action], 1))


class EmbeddingActor(nn.Module):
    """The network that maps inputs and their embedding to one action each, in [-1, 1]."""

    def __init__(self, config: TD7Config, task: Task) -> None:
        super().__init__()
        self.encoder = Encoder(config, task)
        self.projection = nn.Linear(self.encoder.width, config.embedding_width)
        self.head = Head([2 * config.embedding_width, *config.hidden, task.actions], activation_of(config))

    def forward(self, inputs: Tensors, zs: Tensor) -> Tensor:
        return self.unsquashed(inputs, zs).tanh()

    def unsquashed(self, inputs: Tensors, zs: Tensor) -> Tensor:
        return self.head(self.encoder(inputs), self.projection, zs)


class EmbeddingCritics(nn.Module):
    """Two Q functions of the inputs, the action and both embeddings. They share only the encoder."""

    def __init__(self, config: TD7Config, task: Task) -> None:
        super().__init__()
        width = config.embedding_width
        self.encoder = Encoder(config, task, acts=False)
        self.projections = nn.ModuleList(
            nn.Linear(self.encoder.width + task.actions, width) for _ in range(2)
        )
        self.heads = nn.ModuleList(
            Head([3 * width, *config.hidden, 1], activation_of(config, "elu")) for _ in range(2)
        )

    def forward(self, inputs: Tensors, action: Tensor, zs: Tensor, zsa: Tensor) -> Tensor:
        """Returns both critics' values [B, 2]."""
        pair = torch.cat([self.encoder(inputs), action], 1)
        values = [
            head(pair, project, zsa, zs) for project, head in zip(self.projections, self.heads, strict=True)
        ]
        return torch.cat(values, 1)

    def outputs(self) -> list[Tensor]:
        """Returns the parameters of the last layers, in which the values are linear."""
        return [parameter for head in self.heads for parameter in list(head.parameters())[-2:]]


class TD7Model(ActingModel):
    """The part of TD7 that acts: the actor, and the fixed embeddings that it was trained on."""

    def __init__(self, config: TD7Config, task: Task) -> None:
        super().__init__(config, task)
        self.embeddings = Embeddings(config, task)
        self.actor = EmbeddingActor(config, task)
