"""Takes a learner back to an earlier state, in place, so that captured updates stay valid."""

import torch
from torch import Tensor

from paceline.learners.common.learner import TorchLearner


def tensors_of(learner: TorchLearner) -> list[Tensor]:
    """Returns every dense tensor that the learner's modules hold, whether or not a checkpoint would."""
    attributes = [value for module in learner.modules() for value in vars(module).values()]
    held = [*learner.parameters(), *learner.buffers(), *attributes]
    return [t.detach() for t in held if isinstance(t, Tensor) and t.layout is torch.strided]


class Rollback:
    """A copy of a learner's tensors, its count of updates and its random state."""

    def __init__(self, learner: TorchLearner, device: str | None = None) -> None:
        """The copy is kept on `device`, or else beside the originals."""
        # A network's parameters are views of one flat tensor, so each block of memory is copied once.
        blocks = {tensor.untyped_storage().data_ptr(): tensor for tensor in tensors_of(learner)}
        self._blocks = [t.new_empty(0, dtype=torch.uint8).set_(t.untyped_storage()) for t in blocks.values()]
        self._copies = [block.to(device or block.device, copy=True) for block in self._blocks]
        learners = [module for module in learner.modules() if isinstance(module, TorchLearner)]
        self._counts = [(each, each.updates, each.generator.get_state()) for each in learners]

    def apply(self) -> None:
        for block, copy in zip(self._blocks, self._copies, strict=True):
            block.copy_(copy)
        for learner, updates, random_state in self._counts:  # A team's members have their own.
            learner.updates = updates
            learner.generator.set_state(random_state)
