"""From stored observations to network inputs."""

import torch
from torch import Tensor, nn

from paceline.core.task import MASK, VECTOR, Task

Tensors = dict[str, Tensor]
CLIP = 10.0
FORBIDDEN = -1e30
LARGEST = 1e15  # whose square still fits in float32


class Inputs(nn.Module):
    """Scales images and, if asked, standardises the vector. The statistics travel with the weights."""

    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, task: Task, normalize: bool) -> None:
        super().__init__()
        self._scales = {name: task.fields[name].scale for name in task.images}
        self._actions = task.actions
        self._normalize = normalize and VECTOR in task.fields
        if self._normalize:
            self.register_buffer("count", torch.zeros((), dtype=torch.float64))
            self.register_buffer("mean", torch.zeros(task.stacked_shape(VECTOR)))
            self.register_buffer("variance", torch.ones(task.stacked_shape(VECTOR)))

    def forward(self, observation: Tensors) -> Tensors:
        inputs = {**observation, **{name: observation[name] * scale for name, scale in self._scales.items()}}
        if self._normalize:
            standardised = (inputs[VECTOR] - self.mean) * (self.variance + 1e-8).rsqrt()
            inputs[VECTOR] = standardised.clamp(-CLIP, CLIP)
        if MASK in inputs:
            allowed = inputs[MASK][:, -self._actions :] > 0  # the newest frame's
            # A last observation may allow nothing, yet after a time limit its value is needed.
            inputs[MASK] = allowed | (allowed.sum(1, keepdim=True) == 0)
        return inputs

    def observe(self, observation: Tensors, valid: Tensor | None = None) -> None:
        """Fold observations, with any leading axes, into the running mean and variance (Chan et al. 1979)."""
        if not self._normalize:
            return
        values = observation[VECTOR].flatten(0, -2).clamp(-LARGEST, LARGEST)
        weights = (values.new_ones(len(values)) if valid is None else valid.flatten().float())[:, None]
        added = weights.sum()
        # In float32, a large constant feature would get a mean beside its value and a variance of noise.
        mean = ((weights * values).sum(0, dtype=torch.float64) / added.clamp(min=1)).float()
        variance = (weights * (values - mean).square()).sum(0) / added.clamp(min=1)
        self.count += added
        share = (added / self.count.clamp(min=1)).float()
        shift = mean - self.mean
        self.mean += share * shift
        self.variance.copy_(self.variance.lerp(variance, share) + share * (1 - share) * shift.square())


def masked(scores: Tensor, inputs: Tensors) -> Tensor:
    """Scores or logits [B, actions] in which no forbidden action can win. Finite, so that no NaN arises."""
    return scores.where(inputs[MASK], FORBIDDEN) if MASK in inputs else scores
