"""What a CUDA graph does on a GPU, for the CPU: note a function's kernels once, then run only those.

A small network's update is mostly Python, autograd's bookkeeping and views. None of that is repeated.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

READS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Recording(TorchDispatchMode):
    """Code inside the `with` runs as usual. `replay` runs it again, from and into the same tensors."""

    def __init__(self) -> None:
        super().__init__()
        self.replayable = True
        """False if the code's course may have depended on the values in its tensors."""
        self._kernels: list[Callable[[], Any]] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would spend seconds importing its compiler

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        self.replayable &= READS_VALUES.isdisjoint(op.tags)
        # Aliases keep today's shapes and let go of the autograd graph.
        args, kwargs, outputs = tree_map_only(Tensor, Tensor.detach, (args, kwargs or {}, result))
        if op._schema.is_mutable:
            if torch.Tag.inplace_view not in op.tags:
                self._kernels.append(partial(op, *args, **kwargs))
        elif not _memory(outputs) <= _memory((args, kwargs)):  # else it is a view
            self._kernels.append(_writing_into(outputs, op, args, kwargs))
        return result

    @torch.inference_mode()
    def replay(self) -> None:
        for kernel in self._kernels:
            kernel()


def _memory(tree: Any) -> set[int]:
    return {leaf.untyped_storage().data_ptr() for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)}


def _writing_into(outputs: Any, op: Any, args: Any, kwargs: Any) -> Callable[[], Any]:
    variant, names = _out_variant(op)
    if variant and isinstance(outputs, Tensor):
        return partial(variant, *args, **kwargs, **{names[0]: outputs})
    targets = tree_leaves(outputs)

    def run_and_copy() -> None:
        fresh = op(*args, **kwargs)
        for target, value in zip(targets, [fresh] if isinstance(fresh, Tensor) else fresh, strict=True):
            if target is not None:
                target.copy_(value)

    return run_and_copy


@cache
def _out_variant(op: Any) -> tuple[Any, list[str]]:
    """The overload that takes the same arguments and `out=`, if there is one, and its outputs' names."""

    def inputs(overload: Any) -> list[tuple[str, str]]:
        return [(a.name, str(a.type)) for a in overload._schema.arguments if not a.is_out]

    if "reduction" in dict(inputs(op)):  # such losses resize their `out`, and use it as scratch space
        return None, []
    for name in op.overloadpacket.overloads():
        other = getattr(op.overloadpacket, name)
        outputs = [argument.name for argument in other._schema.arguments if argument.is_out]
        if outputs and inputs(other) == inputs(op):
            return other, outputs
    return None, []
