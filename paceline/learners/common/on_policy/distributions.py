"""Distributions over each kind of action, given the policy network's outputs."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from paceline.core.task import Task
from paceline.learners.common.device_random import DeviceRandom

LOG_SQRT_TAU = 0.5 * math.log(math.tau)
Random = np.random.Generator | DeviceRandom


class Categorical(nn.Module):
    """The distribution of one discrete choice, given logits [B, actions]."""

    def mode(self, logits: Tensor) -> Tensor:
        return logits.argmax(1)

    def sample(self, logits: Tensor, rng: Random) -> Tensor:
        return (logits + torch.as_tensor(rng.gumbel(size=logits.shape)).to(logits.device)).argmax(1)

    def log_prob(self, logits: Tensor, action: Tensor) -> Tensor:
        return logits.log_softmax(1).gather(1, action[:, None]).squeeze(1)

    def entropy(self, logits: Tensor) -> Tensor:
        log_probs = logits.log_softmax(1)
        return -(log_probs.exp() * log_probs).sum(1)

    def bounds_penalty(self, logits: Tensor) -> Tensor:
        return logits.new_zeros(len(logits))


class Gaussian(nn.Module):
    """A Gaussian around means [B, dimensions], with a learned standard deviation for each dimension.

    Samples may lie outside [-1, 1], and are clipped on their way to the environment.
    """

    def __init__(self, dimensions: int, initial_std: float) -> None:
        super().__init__()
        self.log_std = nn.Parameter(torch.full((dimensions,), math.log(initial_std)))

    def mode(self, mean: Tensor) -> Tensor:
        return mean.clamp(-1, 1)

    def sample(self, mean: Tensor, rng: Random) -> Tensor:
        normal = torch.as_tensor(rng.standard_normal(mean.shape, np.float32))
        return mean + self.log_std.exp() * normal.to(mean.device)

    def log_prob(self, mean: Tensor, action: Tensor) -> Tensor:
        return -(0.5 * ((action - mean) / self.log_std.exp()).square() + self.log_std + LOG_SQRT_TAU).sum(1)

    def entropy(self, mean: Tensor) -> Tensor:
        return (self.log_std + 0.5 + LOG_SQRT_TAU).sum().expand(len(mean))

    def bounds_penalty(self, mean: Tensor) -> Tensor:
        """Penalises means beyond the bounds, where all samples clip alike and nothing is explored."""
        return (mean.abs() - 1).relu().square().sum(1)


class UnboundedGaussian(Gaussian):
    """A `Gaussian` whose samples reach the environment as they are."""

    def mode(self, mean: Tensor) -> Tensor:
        return mean

    def bounds_penalty(self, mean: Tensor) -> Tensor:
        return mean.new_zeros(len(mean))


class Independent(nn.Module):
    """Several choices, and perhaps continuous values after them, all drawn independently.

    Outputs and actions hold the parts side by side. With continuous values, the choices are floats too.
    """

    def __init__(self, branches: tuple[int, ...], dimensions: int = 0, initial_std: float = 1) -> None:
        super().__init__()
        self._sizes, self._choice = [*branches, dimensions], Categorical()
        self.values = Gaussian(dimensions, initial_std) if dimensions else None

    def mode(self, outputs: Tensor) -> Tensor:
        *logits, mean = outputs.split(self._sizes, 1)
        choices = torch.stack([self._choice.mode(part) for part in logits], 1)
        return torch.cat([choices.float(), self.values.mode(mean)], 1) if self.values else choices

    def sample(self, outputs: Tensor, rng: Random) -> Tensor:
        *logits, mean = outputs.split(self._sizes, 1)
        choices = torch.stack([self._choice.sample(part, rng) for part in logits], 1)
        return torch.cat([choices.float(), self.values.sample(mean, rng)], 1) if self.values else choices

    def log_prob(self, outputs: Tensor, action: Tensor) -> Tensor:
        *logits, mean = outputs.split(self._sizes, 1)
        pairs = zip(logits, action[:, : len(logits)].long().unbind(1), strict=True)
        total = torch.stack([self._choice.log_prob(*pair) for pair in pairs]).sum(0)
        return total + self.values.log_prob(mean, action[:, len(logits) :]) if self.values else total

    def entropy(self, outputs: Tensor) -> Tensor:
        *logits, mean = outputs.split(self._sizes, 1)
        total = torch.stack([self._choice.entropy(part) for part in logits]).sum(0)
        return total + self.values.entropy(mean) if self.values else total

    def bounds_penalty(self, outputs: Tensor) -> Tensor:
        return (self.values or self._choice).bounds_penalty(outputs.split(self._sizes, 1)[-1])


def distribution_for(task: Task, initial_std: float) -> Categorical | Gaussian | Independent:
    if task.branches:
        return Independent(task.branches, task.dimensions, initial_std)
    if task.discrete:
        return Categorical()
    return (UnboundedGaussian if task.unbounded else Gaussian)(task.actions, initial_std)
