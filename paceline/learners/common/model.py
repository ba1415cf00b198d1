"""The base class of the networks that a learner trains and its actors run."""

from typing import TypeVar

from torch import nn

from paceline.core.algorithm import Algorithm
from paceline.core.task import Task
from paceline.learners.common.inputs import Inputs


class ActingModel(nn.Module):
    """Everything that a policy needs in order to act. Its weights travel from the learner to the actors.

    A user's model need not subclass this. Any module with an `Inputs` as its `inputs` will do.
    """

    def __init__(self, config: Algorithm, task: Task) -> None:
        super().__init__()
        self.inputs = Inputs(task, config.normalize_observations, channels_last=not config.encoder)


ModelT = TypeVar("ModelT", bound=ActingModel)
