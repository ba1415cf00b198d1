"""A3C's policy and value networks, and the two kinds of action distribution."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from paceline.core.task import Task
from paceline.learners.a3c.config import A3C
from paceline.learners.inputs import Inputs
from paceline.learners.networks import MLP, Encoder

LOG_SQRT_TAU = 0.5 * math.log(math.tau)


class Categorical(nn.Module):
    """Over logits [B, actions]."""

    def mode(self, logits: Tensor) -> Tensor:
        return logits.argmax(1)

    def sample(self, logits: Tensor, rng: np.random.Generator) -> Tensor:
        return (logits + torch.from_numpy(rng.gumbel(size=logits.shape))).argmax(1)

    def log_prob(self, logits: Tensor, action: Tensor) -> Tensor:
        return logits.log_softmax(1).gather(1, action[:, None]).squeeze(1)

    def entropy(self, logits: Tensor) -> Tensor:
        log_probs = logits.log_softmax(1)
        return -(log_probs.exp() * log_probs).sum(1)

    def excess(self, logits: Tensor) -> Tensor:
        return logits.new_zeros(len(logits))


class Gaussian(nn.Module):
    """Over means [B, dimensions], with a learned deviation for each dimension. The environment clips."""

    def __init__(self, dimensions: int, initial_std: float) -> None:
        super().__init__()
        self.log_std = nn.Parameter(torch.full((dimensions,), math.log(initial_std)))

    def mode(self, mean: Tensor) -> Tensor:
        return mean.clamp(-1, 1)

    def sample(self, mean: Tensor, rng: np.random.Generator) -> Tensor:
        return mean + self.log_std.exp() * torch.from_numpy(rng.standard_normal(mean.shape, np.float32))

    def log_prob(self, mean: Tensor, action: Tensor) -> Tensor:
        return -(0.5 * ((action - mean) / self.log_std.exp()).square() + self.log_std + LOG_SQRT_TAU).sum(1)

    def entropy(self, mean: Tensor) -> Tensor:
        return (self.log_std + 0.5 + LOG_SQRT_TAU).sum().expand(len(mean))

    def excess(self, mean: Tensor) -> Tensor:
        """A penalty for means beyond the bounds, where all samples clip alike and nothing is explored."""
        return (mean.abs() - 1).relu().square().sum(1)


def _head(config: A3C, task: Task, inputs: int, outputs: int, output_gain: float) -> MLP:
    head = MLP([inputs, *config.hidden, outputs])
    for layer in head.layers:
        assert isinstance(layer, nn.Linear)
        nn.init.orthogonal_(layer.weight, output_gain if layer is head.layers[-1] else 2**0.5)
        nn.init.zeros_(layer.bias)
    return head


class Model(nn.Module):
    """The policy and the value function share only the convolutions, if there are any."""

    value_scale: Tensor

    def __init__(self, config: A3C, task: Task) -> None:
        super().__init__()
        self.inputs = Inputs(task, config.normalize_observations)
        self.encoder = Encoder(task)
        self.policy = _head(config, task, self.encoder.width, task.actions, 0.01)
        self.distribution = Categorical() if task.discrete else Gaussian(task.actions, config.initial_std)
        self.critic = _head(config, task, self.encoder.width, 1, 0.1)
        self.register_buffer("value_scale", torch.ones(()))

    def value(self, features: Tensor) -> Tensor:
        return self.value_scale * self.critic(features).squeeze(1)
