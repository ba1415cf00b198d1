"""What a CUDA graph does on a GPU, for the CPU: note a function's kernels once, then run only those.

A small network's update is mostly Python, autograd's bookkeeping and views. None of that is repeated.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from paceline.learners.execution.kernels import Interceptor, bound, writing_into

READS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Recording(Interceptor):
    """Code inside the `with` runs as usual. `replay` runs it again, from and into the same tensors."""

    def __init__(self) -> None:
        super().__init__()
        self.replayable = True
        """False if the code's course may have depended on the values in its tensors."""
        self._kernels: list[Callable[[], Any]] = []

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        self.replayable &= READS_VALUES.isdisjoint(op.tags)
        # Aliases keep today's shapes and let go of the autograd graph.
        args, kwargs, outputs = tree_map_only(Tensor, Tensor.detach, (args, kwargs or {}, result))
        if op._schema.is_mutable:
            if torch.Tag.inplace_view not in op.tags:
                self._kernels.append(bound(op, args, kwargs))
        elif not _memory(outputs) <= _memory((args, kwargs)):  # else it is a view
            self._kernels.append(writing_into(outputs, op, args, kwargs))
        return result

    @torch.inference_mode()
    def replay(self) -> None:
        for kernel in self._kernels:
            kernel()


def _memory(tree: Any) -> set[int]:
    return {leaf.untyped_storage().data_ptr() for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)}
