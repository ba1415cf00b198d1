"""The public building blocks for an algorithm of your own. docs/extending.md is the guide."""

from paceline.core.algorithm import Algorithm, QueueNeeds, ReplayNeeds
from paceline.core.data import Batch, Rollout
from paceline.core.protocols import Explorer, Update
from paceline.core.recurrence import RecurrentAlgorithm
from paceline.core.task import Task
from paceline.learners.common.encoders import Encoder
from paceline.learners.common.inputs import Inputs, masked
from paceline.learners.common.learner import TorchLearner, seeded_initialisation
from paceline.learners.common.networks import MLP
from paceline.learners.common.optim import Adam, Target
from paceline.learners.common.policy import TorchPolicy, with_memory

__all__ = [
    "MLP", "Adam", "Algorithm", "Batch", "Encoder", "Explorer", "Inputs", "QueueNeeds", "RecurrentAlgorithm",
    "ReplayNeeds", "Rollout", "Target", "Task", "TorchLearner", "TorchPolicy", "Update", "masked",
    "seeded_initialisation", "with_memory",
]  # fmt: skip
