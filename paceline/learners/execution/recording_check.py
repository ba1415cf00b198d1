"""Compares a recorded update with the plain one, since a recording misses what Python does with values."""

from collections.abc import Callable

import torch
from torch import Tensor

from paceline.learners.common.learner import TorchLearner
from paceline.learners.common.tensors import Tensors


def check_replay(
    learner: TorchLearner, replay: Callable[[], Tensors], plain: Callable[[], Tensors]
) -> tuple[bool, Tensors]:
    """Makes one update both ways from the same state, and keeps the effects of the plain one.

    Returns whether the two were identical, and the plain update's result.
    """
    tensors, updates = _tensors(learner), learner.updates
    start, random_state = [tensor.clone() for tensor in tensors], learner.generator.get_state()
    with torch.random.fork_rng(devices=[]):
        replayed = [tensor.clone() for tensor in (*replay().values(), *tensors)]
    for tensor, value in zip(tensors, start, strict=True):
        tensor.copy_(value)
    learner.generator.set_state(random_state)
    learner.updates = updates
    update = plain()
    expected = [*update.values(), *_tensors(learner)]
    return len(replayed) == len(expected) and all(map(_identical, replayed, expected)), update


def _tensors(learner: TorchLearner) -> list[Tensor]:
    attributes = [value for module in learner.modules() for value in vars(module).values()]
    held = [*learner.parameters(), *learner.buffers(), *attributes]
    return [tensor.detach() for tensor in held if isinstance(tensor, Tensor)]


def _identical(first: Tensor, second: Tensor) -> bool:
    return first.shape == second.shape and bool(((first == second) | (first.isnan() & second.isnan())).all())
