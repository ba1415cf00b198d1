"""Compares a recorded update with the plain one, since a recording misses what Python does with values."""

from collections.abc import Callable

import torch
from torch import Tensor

from paceline.learners.common.learner import TorchLearner
from paceline.learners.common.tensors import Tensors
from paceline.learners.execution.rollback import Rollback, tensors_of


def check_replay(
    learner: TorchLearner, replay: Callable[[], Tensors], plain: Callable[[], Tensors]
) -> tuple[bool, Tensors]:
    """Makes one update both ways from the same state, and keeps the effects of the plain one.

    Returns whether the two were identical, and the plain update's result.
    """
    tensors, rollback = tensors_of(learner), Rollback(learner)
    with torch.random.fork_rng(devices=[]):
        replayed = [tensor.clone() for tensor in (*replay().values(), *tensors)]
    rollback.apply()
    update = plain()
    expected = [*update.values(), *tensors_of(learner)]
    return len(replayed) == len(expected) and all(map(_identical, replayed, expected)), update


def _identical(first: Tensor, second: Tensor) -> bool:
    return first.shape == second.shape and bool(((first == second) | (first.isnan() & second.isnan())).all())
