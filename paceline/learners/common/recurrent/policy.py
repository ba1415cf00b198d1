"""Gives a torch policy the state that its recurrent encoder needs."""

from paceline.core.algorithm import Algorithm
from paceline.core.errors import UsageError
from paceline.core.recurrence import remembers
from paceline.core.task import Task
from paceline.learners.common.encoders import Encoder
from paceline.learners.common.policy import TorchPolicy
from paceline.learners.common.recurrent.sequences import reader_for


def with_memory(policy: TorchPolicy, config: Algorithm, task: Task) -> TorchPolicy:
    """Returns the policy, which carries its encoder's state from step to step if `algo.recurrent` is set."""
    if remembers(config):
        encoders = [module for module in policy.model.modules() if isinstance(module, Encoder)]
        if len(encoders) != 1:
            raise UsageError(
                f"With algo.recurrent, a policy's model needs exactly one kit.Encoder, "
                f"and it has {len(encoders)}. Share one, or keep the others in the learner."
            )
        policy.remember_with(encoders[0], reader_for(config, task))
    return policy


class RecurrentPolicy:
    """Stands in until its last caller has gone."""

    head: TorchPolicy
