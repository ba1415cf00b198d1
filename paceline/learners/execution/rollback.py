"""Takes a learner back to an earlier state, in place, so that captured updates stay valid."""

import torch
from torch import Tensor

from paceline.learners.common.learner import TorchLearner


def tensors_of(learner: TorchLearner) -> list[Tensor]:
    """Returns every dense tensor that the learner's modules hold, whether or not a checkpoint would."""
    attributes = [value for module in learner.modules() for value in vars(module).values()]
    held = [*learner.parameters(), *learner.buffers(), *attributes]
    return [t.detach() for t in held if isinstance(t, Tensor) and t.layout is torch.strided]


def holds_own_optimizer(learner: TorchLearner) -> bool:
    """Returns whether the learner holds an optimiser of `torch.optim`, whose state a `Rollback` misses."""
    held = [value for module in learner.modules() for value in vars(module).values()]
    held += [item for value in held if isinstance(value, list | tuple) for item in value]
    held += [item for value in held if isinstance(value, dict) for item in value.values()]
    return any(isinstance(value, torch.optim.Optimizer) for value in held)


class Rollback:
    """A copy of a learner's tensors, its count of updates and its random state."""

    def __init__(self, learner: TorchLearner, device: str | None = None) -> None:
        """The copy is kept on `device`, or else beside the originals."""
        self._learner = learner
        # A network's parameters are views of one flat tensor, so each block of memory is copied once.
        blocks = {tensor.untyped_storage().data_ptr(): tensor for tensor in tensors_of(learner)}
        self._blocks = [t.new_empty(0, dtype=torch.uint8).set_(t.untyped_storage()) for t in blocks.values()]
        self._copies = [block.to(device or block.device, copy=True) for block in self._blocks]
        self._updates, self._random_state = learner.updates, learner.generator.get_state()

    def apply(self) -> None:
        for block, copy in zip(self._blocks, self._copies, strict=True):
            block.copy_(copy)
        self._learner.updates = self._updates
        self._learner.generator.set_state(self._random_state)
