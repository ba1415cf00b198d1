"""The CPU's counterpart of a CUDA graph: it records a function's kernels once, and then runs only those.

A small network's update is mostly Python, autograd's bookkeeping and views. A replay skips all of that.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from paceline.learners.execution.kernels import Args, Kwargs, bind, bind_into
from paceline.learners.execution.torch_internals import (
    Interceptor,
    Operator,
    signature_of,
    tree_leaves,
    tree_map_only,
)

READS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Recording(Interceptor):
    """Records the kernels of the code in its `with` block, which `replay` runs again on the same tensors."""

    def __init__(self) -> None:
        super().__init__()
        self.replayable = True
        """False if the code's control flow may have depended on the values in its tensors."""
        self._kernels: list[Callable[[], object]] = []

    def __torch_dispatch__(
        self, op: Operator, types: object, args: Args = (), kwargs: Kwargs | None = None
    ) -> object:
        result = op(*args, **(kwargs or {}))
        self.replayable &= READS_VALUES.isdisjoint(op.tags)
        # Detached aliases keep the current shapes and let go of the autograd graph.
        args, kwargs, outputs = tree_map_only(Tensor, Tensor.detach, (args, kwargs or {}, result))
        if signature_of(op).mutates:
            if torch.Tag.inplace_view not in op.tags:
                self._kernels.append(bind(op, args, kwargs))
        elif not _memory(outputs) <= _memory((args, kwargs)):  # A view needs no kernel.
            self._kernels.append(bind_into(outputs, op, args, kwargs))
        return result

    @torch.inference_mode()
    def replay(self) -> None:
        for kernel in self._kernels:
            kernel()


def _memory(tree: object) -> set[int]:
    return {leaf.untyped_storage().data_ptr() for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)}
