"""The CPU's counterpart of a CUDA graph: it records a function's kernels once, and then runs only those.

A small network's update is mostly Python, autograd's bookkeeping and views. A replay skips all of that.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from paceline.learners.execution.kernels import Args, Kwargs, bind, bind_into, with_tensor_operand
from paceline.learners.execution.products import multiply_adds, with_fast_products
from paceline.learners.execution.scratch_memory import ScratchMemory, View
from paceline.learners.execution.torch_internals import (
    Interceptor,
    Operator,
    signature_of,
    tree_leaves,
    tree_map_only,
)

READS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Recording(Interceptor):
    """Records the kernels of the code in its `with` block, to run them again on the same tensors."""

    def __init__(self) -> None:
        super().__init__()
        self.replayable = True
        """False if the code's control flow may have depended on the values in its tensors."""
        self._calls: list[tuple[Operator, tuple[Args, Kwargs, object]]] = []
        self._scratch = ScratchMemory()

    def __torch_dispatch__(
        self, op: Operator, types: object, args: Args = (), kwargs: Kwargs | None = None
    ) -> object:
        result, kernel = op(*args, **(kwargs or {})), len(self._calls)
        self.replayable &= READS_VALUES.isdisjoint(op.tags)
        if signature_of(op).mutates:
            needs_kernel = torch.Tag.inplace_view not in op.tags
        else:
            allocated = _new_tensors(result, (args, kwargs))
            for tensor in allocated:
                self._scratch.note_allocation(tensor, kernel)
            needs_kernel = bool(allocated)  # A view needs no kernel.
        if needs_kernel:
            note_use = partial(self._scratch.note_use, kernel=kernel)
            self._calls.append((op, tree_map_only(Tensor, note_use, (args, kwargs or {}, result))))
        return result

    def finish(self) -> Callable[[], None]:
        """Returns the function that replays the kernels. It updates every result that is still held now."""
        self._scratch.assign()
        kernels = []
        for recorded, call in self._calls:
            args, kwargs, outputs = tree_map_only(View, self._scratch.tensor_for, call)
            op, args = with_tensor_operand(recorded, args)
            mutates = signature_of(op).mutates
            kernel = bind(op, args, kwargs) if mutates else bind_into(outputs, op, args, kwargs)
            kernels.append(with_fast_products(kernel, multiply_adds(op, args)))

        @torch.inference_mode()
        def replay() -> None:
            for kernel in kernels:
                kernel()

        return replay


def _new_tensors(result: object, arguments: object) -> list[Tensor]:
    """Returns the tensors in `result` that share no memory with `arguments`."""
    given = [leaf.untyped_storage() for leaf in tree_leaves(arguments) if isinstance(leaf, Tensor)]
    tensors = [leaf for leaf in tree_leaves(result) if isinstance(leaf, Tensor)]
    return [tensor for tensor in tensors if all(tensor.untyped_storage() is not s for s in given)]
