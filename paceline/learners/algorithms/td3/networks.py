"""TD3's actor. Actions are in [-1, 1]."""

from torch import Tensor, nn

from paceline.core.task import Task
from paceline.learners.algorithms.td3.config import TD3Config
from paceline.learners.common.encoders import Encoder
from paceline.learners.common.history import Seen
from paceline.learners.common.model import ActingModel
from paceline.learners.common.networks import MLP, activation_of


class DeterministicActor(nn.Module):
    """The network that maps inputs to one action each."""

    def __init__(self, config: TD3Config, task: Task) -> None:
        super().__init__()
        self.encoder = Encoder(config, task)
        self.head = MLP([self.encoder.width, *config.hidden, task.actions], activation_of(config))

    def forward(self, inputs: Seen) -> Tensor:
        return self.unsquashed(inputs).tanh()

    def unsquashed(self, inputs: Seen) -> Tensor:
        return self.head(self.encoder(inputs))


class TD3Model(ActingModel):
    """The part of TD3 that acts. The critics stay with the learner."""

    def __init__(self, config: TD3Config, task: Task) -> None:
        super().__init__(config, task)
        self.actor = DeterministicActor(config, task)
