"""SAC's actor: a Gaussian squashed into [-1, 1]."""

from torch import Tensor, nn

from paceline.core.task import Task
from paceline.learners.algorithms.sac.config import SACConfig
from paceline.learners.common.encoders import Encoder
from paceline.learners.common.history import Seen
from paceline.learners.common.model import ActingModel
from paceline.learners.common.networks import MLP, activation_of

LOG_STD_RANGE = (-20.0, 2.0)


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
