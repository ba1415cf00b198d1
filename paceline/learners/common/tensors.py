"""Conversions between the arrays that workers exchange and the tensors that networks take."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from paceline.core.data import Batch, Rollout, Sequences, map_arrays

Tensors = dict[str, Tensor]
ArrayBatch = Batch[np.ndarray] | Sequences[np.ndarray] | Rollout[np.ndarray]
"""Any kind of training data, as it reaches a learner's process."""
TensorBatch = Batch[Tensor] | Rollout[Tensor]
"""Either kind of training data, as a learner's update takes it."""
Uploaded = TensorBatch | Sequences[Tensor]
"""Any kind of training data on the learner's device. Sequences become a `Batch` before the update."""


def to_tensors(tree: Any) -> Any:
    """Returns `tree` with a CPU tensor for each array, sharing memory where it can. A tensor stays."""
    return map_arrays(to_tensor, tree)


def to_tensor(array: np.ndarray | Tensor) -> Tensor:
    if isinstance(array, Tensor):
        return array
    # Arrays from the object store are read-only, which torch does not support.
    return torch.from_numpy(array if array.flags.writeable else array.copy())


def to_arrays(module: nn.Module) -> dict[str, np.ndarray]:
    """Returns a copy of the module's parameters and buffers."""
    return {name: tensor.to("cpu", copy=True).numpy() for name, tensor in module.state_dict().items()}
