"""A Gaussian squashed into [-1, 1]. B is the batch and A the action's dimensions."""

import math

from torch import Tensor
from torch.nn import functional


def squashed_sample(mean: Tensor, log_std: Tensor, normal: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the action a = tanh(μ + σ ε) [B, A] and its log-density [B] (SAC's appendix C, eq. 26)."""
    u = mean + log_std.exp() * normal
    log_gaussian = -0.5 * normal.square() - log_std - 0.5 * math.log(math.tau)
    log_slope = 2 * (math.log(2) - u - functional.softplus(-2 * u))  # log(1 - tanh² u), safe for large u
    return u.tanh(), (log_gaussian - log_slope).sum(1)
