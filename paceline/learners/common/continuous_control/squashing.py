"""Squashing actions into [-1, 1]. B is the batch and A the action's dimensions."""

import math

from torch import Tensor
from torch.nn import functional

SATURATED = 3.0  # Here tanh is 0.995, and its slope is 0.01.


def saturation(u: Tensor) -> Tensor:
    """Returns the sum of max(|u| - 3, 0)² [B] for actions before tanh [B, A].

    Adam keeps up its pace as tanh's slope fades. Without this cost, an actor whose first critics favour a
    bound goes so far past it that no gradient can bring it back.
    """
    return (u - u.clamp(-SATURATED, SATURATED)).square().sum(1)


def squashed_sample(mean: Tensor, log_std: Tensor, normal: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the action a = tanh(μ + σ ε) [B, A] and its log-density [B] (SAC's appendix C, eq. 26)."""
    u = mean + log_std.exp() * normal
    log_gaussian = -0.5 * normal.square() - log_std - 0.5 * math.log(math.tau)
    log_slope = 2 * (math.log(2) - u - functional.softplus(-2 * u))  # log(1 - tanh² u), safe for large u
    return u.tanh(), (log_gaussian - log_slope).sum(1)
