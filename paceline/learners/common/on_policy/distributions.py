"""Distributions over each kind of action, given the policy network's outputs."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from paceline.core.task import Task

LOG_SQRT_TAU = 0.5 * math.log(math.tau)


class Categorical(nn.Module):
    """The distribution of one discrete choice, given logits [B, actions]."""

    def mode(self, logits: Tensor) -> Tensor:
        return logits.argmax(1)

    def sample(self, logits: Tensor, rng: np.random.Generator) -> Tensor:
        return (logits + torch.from_numpy(rng.gumbel(size=logits.shape)).to(logits.device)).argmax(1)

    def log_prob(self, logits: Tensor, action: Tensor) -> Tensor:
        return logits.log_softmax(1).gather(1, action[:, None]).squeeze(1)

    def entropy(self, logits: Tensor) -> Tensor:
        log_probs = logits.log_softmax(1)
        return -(log_probs.exp() * log_probs).sum(1)

    def bounds_penalty(self, logits: Tensor) -> Tensor:
        return logits.new_zeros(len(logits))


class MultiCategorical(nn.Module):
    """The distribution of independent choices, whose logits stand side by side. Actions are [B, branches]."""

    def __init__(self, branches: tuple[int, ...]) -> None:
        super().__init__()
        self._branches = list(branches)
        self._each = Categorical()

    def mode(self, logits: Tensor) -> Tensor:
        return torch.stack([self._each.mode(part) for part in logits.split(self._branches, 1)], 1)

    def sample(self, logits: Tensor, rng: np.random.Generator) -> Tensor:
        return torch.stack([self._each.sample(part, rng) for part in logits.split(self._branches, 1)], 1)

    def log_prob(self, logits: Tensor, action: Tensor) -> Tensor:
        pairs = zip(logits.split(self._branches, 1), action.unbind(1), strict=True)
        return torch.stack([self._each.log_prob(*pair) for pair in pairs]).sum(0)

    def entropy(self, logits: Tensor) -> Tensor:
        return torch.stack([self._each.entropy(part) for part in logits.split(self._branches, 1)]).sum(0)

    def bounds_penalty(self, logits: Tensor) -> Tensor:
        return self._each.bounds_penalty(logits)


class Gaussian(nn.Module):
    """A Gaussian around means [B, dimensions], with a learned standard deviation for each dimension.

    Samples may lie outside [-1, 1], and are clipped on their way to the environment.
    """

    def __init__(self, dimensions: int, initial_std: float) -> None:
        super().__init__()
        self.log_std = nn.Parameter(torch.full((dimensions,), math.log(initial_std)))

    def mode(self, mean: Tensor) -> Tensor:
        return mean.clamp(-1, 1)

    def sample(self, mean: Tensor, rng: np.random.Generator) -> Tensor:
        normal = torch.from_numpy(rng.standard_normal(mean.shape, np.float32))
        return mean + self.log_std.exp() * normal.to(mean.device)

    def log_prob(self, mean: Tensor, action: Tensor) -> Tensor:
        return -(0.5 * ((action - mean) / self.log_std.exp()).square() + self.log_std + LOG_SQRT_TAU).sum(1)

    def entropy(self, mean: Tensor) -> Tensor:
        return (self.log_std + 0.5 + LOG_SQRT_TAU).sum().expand(len(mean))

    def bounds_penalty(self, mean: Tensor) -> Tensor:
        """Penalises means beyond the bounds, where all samples clip alike and nothing is explored."""
        return (mean.abs() - 1).relu().square().sum(1)


class Mixed(nn.Module):
    """Choices and continuous values, drawn independently. An action holds the choices first, as floats."""

    def __init__(self, branches: tuple[int, ...], dimensions: int, initial_std: float) -> None:
        super().__init__()
        self.choices, self.values = MultiCategorical(branches), Gaussian(dimensions, initial_std)
        self._outputs, self._columns = [sum(branches), dimensions], [len(branches), dimensions]

    def mode(self, outputs: Tensor) -> Tensor:
        logits, mean = outputs.split(self._outputs, 1)
        return torch.cat([self.choices.mode(logits).float(), self.values.mode(mean)], 1)

    def sample(self, outputs: Tensor, rng: np.random.Generator) -> Tensor:
        logits, mean = outputs.split(self._outputs, 1)
        return torch.cat([self.choices.sample(logits, rng).float(), self.values.sample(mean, rng)], 1)

    def log_prob(self, outputs: Tensor, action: Tensor) -> Tensor:
        (logits, mean), (choice, value) = outputs.split(self._outputs, 1), action.split(self._columns, 1)
        return self.choices.log_prob(logits, choice.long()) + self.values.log_prob(mean, value)

    def entropy(self, outputs: Tensor) -> Tensor:
        logits, mean = outputs.split(self._outputs, 1)
        return self.choices.entropy(logits) + self.values.entropy(mean)

    def bounds_penalty(self, outputs: Tensor) -> Tensor:
        return self.values.bounds_penalty(outputs.split(self._outputs, 1)[1])


def distribution_for(task: Task, initial_std: float) -> Categorical | MultiCategorical | Gaussian | Mixed:
    if task.branches:
        return (
            MultiCategorical(task.branches)
            if task.discrete
            else Mixed(task.branches, task.dimensions, initial_std)
        )
    return Categorical() if task.discrete else Gaussian(task.actions, initial_std)
