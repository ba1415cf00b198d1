"""SAC's actor: a Gaussian squashed into [-1, 1]. B is the batch and A the action's dimensions."""

import math

from torch import Tensor, nn
from torch.nn import functional

from paceline.core.task import Task
from paceline.learners.algorithms.sac.config import SACConfig
from paceline.learners.common.encoders import Encoder
from paceline.learners.common.history import Seen
from paceline.learners.common.model import ActingModel
from paceline.learners.common.networks import MLP, activation_of

LOG_STD_RANGE = (-20.0, 2.0)


def squashed_sample(mean: Tensor, log_std: Tensor, normal: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the action a = tanh(μ + σ ε) [B, A] and its log-density [B] (appendix C, eq. 26)."""
    u = mean + log_std.exp() * normal
    log_gaussian = -0.5 * normal.square() - log_std - 0.5 * math.log(math.tau)
    log_slope = 2 * (math.log(2) - u - functional.softplus(-2 * u))  # log(1 - tanh² u), safe for large u
    return u.tanh(), (log_gaussian - log_slope).sum(1)


class SquashedGaussianActor(nn.Module):
    """The network that gives the Gaussian whose samples `squashed_sample` turns into actions."""

    def __init__(self, config: SACConfig, task: Task) -> None:
        super().__init__()
        self.encoder = Encoder(config, task)
        self.head = MLP([self.encoder.width, *config.hidden, 2 * task.actions], activation_of(config))

    def forward(self, inputs: Seen) -> tuple[Tensor, Tensor]:
        """Returns the mean and the log of the standard deviation, before squashing."""
        mean, log_std = self.head(self.encoder(inputs)).chunk(2, dim=1)
        return mean, log_std.clamp(*LOG_STD_RANGE)


class SACModel(ActingModel):
    """The part of SAC that acts. The critics stay with the learner."""

    def __init__(self, config: SACConfig, task: Task) -> None:
        super().__init__(config, task)
        self.actor = SquashedGaussianActor(config, task)
