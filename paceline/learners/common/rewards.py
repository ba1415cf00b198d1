"""Rewards in a unit that follows the size of the returns, so that no setting depends on the user's unit."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn

RETURN_SIZE = 100.0
"""Returns may get about this large in scaled units. A steady reward then comes to about 1, with γ = 0.99."""
SHRINKAGE = 0.99  # In one group, the unit falls to no less than this share of itself.
DEEPEST_SHRINKAGE = 1e-4  # The unit never falls below this share of the largest that it has been.


def return_size(reward: Tensor, discount: Tensor, valid: Tensor | None = None) -> Tensor:
    """Estimates the size of returns: the mean gain or loss summed over the horizon, plus the largest one."""
    reward = reward.flatten() if valid is None else (reward * valid).flatten()
    # An untrained agent may end most transitions early, which says nothing of a trained one's horizon.
    ongoing = (discount > 0 if valid is None else (discount > 0) & valid).flatten()
    gains_and_losses = torch.stack([reward, -reward]).clamp(min=0)
    decay = ((1 - discount.flatten()).clamp(min=1e-3) * ongoing).sum().clamp(min=1e-3)
    return ((gains_and_losses * ongoing).sum(1) / decay + gains_and_losses.amax(1)).max()


def rough_return_size(reward: Tensor, discount: Tensor) -> Tensor:
    """Estimates the size of returns for a learner whose rewards are not normalised.

    The estimate is the mean reward summed over the horizon, or the largest reward if that is more.
    """
    # An untrained agent may end most n-step transitions early, which says nothing of a trained one's horizon.
    ongoing = discount.where(discount > 0, torch.nan).nanmedian().nan_to_num(0)
    horizon = 1 / (1 - ongoing).clamp(min=1e-3)
    return torch.maximum(reward.mean().abs() * horizon, reward.abs().max())


class Rescaling(NamedTuple):
    """The factor by which a value in the old unit becomes one in the new."""

    factor: Tensor
    was_fitted: Tensor
    """False if no reward had been seen before, in which case there are no predictions worth preserving."""

    @torch.no_grad()
    def preserve(self, outputs: Iterable[Tensor]) -> None:
        """Keeps predictions as they were, given the weights and biases of a last layer (PopArt)."""
        factor = self.factor.where(self.was_fitted, 1)
        for parameter in outputs:
            parameter.mul_(factor)


class RewardScale(nn.Module):
    """Divides rewards by a unit that makes returns about `RETURN_SIZE`. Replay keeps them as they were."""

    unit: Tensor
    largest_unit: Tensor

    def __init__(self, enabled: bool, shrinks: bool = True) -> None:
        """A scale that `shrinks` also follows returns down, slowly."""
        super().__init__()
        self.enabled = enabled
        self._shrinkage = SHRINKAGE if shrinks else 1.0
        if enabled:
            self.register_buffer("unit", torch.ones(()))
            self.register_buffer("largest_unit", torch.zeros(()))

    def forward(self, reward: Tensor) -> Tensor:
        return reward / self.unit if self.enabled else reward

    def in_users_units(self, value: Tensor) -> Tensor:
        return value * self.unit if self.enabled else value

    def follow(self, reward: Tensor, discount: Tensor, valid: Tensor | None = None) -> Rescaling:
        """Moves the unit to suit these transitions. If they hold no reward, the unit stays as it is."""
        wanted = (return_size(reward, discount, valid) / RETURN_SIZE).nan_to_num(0, posinf=0)
        was_fitted = self.largest_unit > 0
        least = torch.maximum(self._shrinkage * self.unit * was_fitted, DEEPEST_SHRINKAGE * self.largest_unit)
        unit = torch.maximum(wanted, least).where(wanted > 0, self.unit)
        rescaling = Rescaling(self.unit / unit, was_fitted)
        self.unit.copy_(unit)
        self.largest_unit.copy_(torch.maximum(self.largest_unit, wanted))
        return rescaling
