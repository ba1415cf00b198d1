"""Every private name of torch that Paceline uses. Nearly all are for recording and compiling updates.

With a torch that lacks one, importing this module raises `ImportError`, and updates run without a recording.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch._ops import OpOverload as Operator
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

__all__ = ["Interceptor", "Operator", "tree_leaves", "tree_map_only"]


class Interceptor(TorchDispatchMode):
    """A context manager whose `__torch_dispatch__` gets every call of a torch operator inside its block."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Otherwise torch would spend seconds importing its compiler.


class Signature(NamedTuple):
    """The arguments of a torch operator."""

    inputs: list[tuple[str, str]]
    """The name and the type of each argument, apart from the `out=` arguments."""
    outputs: list[str]
    """The names of the `out=` arguments."""
    mutates: bool
    """True if the operator writes into any of its arguments."""


@cache
def signature_of(op: Operator) -> Signature:
    arguments = op._schema.arguments
    inputs = [(argument.name, str(argument.type)) for argument in arguments if not argument.is_out]
    outputs = [argument.name for argument in arguments if argument.is_out]
    return Signature(inputs, outputs, op._schema.is_mutable)


def python_binding(op: Operator) -> Callable[..., object] | None:
    """Returns the built-in function or tensor method of the operator's name, such as `torch.add`, if any."""
    for namespace in ("_VariableFunctions", "TensorBase"):
        binding = getattr(getattr(torch._C, namespace, None), op.overloadpacket.__name__, None)
        if callable(binding):
            return binding
    return None


def compile_and_package(program: Any, package: Path, options: dict[str, Any]) -> None:
    """Compiles an exported program. This imports torch's compiler, which takes seconds."""
    from torch._inductor import aoti_compile_and_package

    aoti_compile_and_package(program, package_path=str(package), inductor_configs=options)


def load_package(package: Path) -> Callable[[list[torch.Tensor]], list[torch.Tensor]]:
    """Loads a compiled program without importing the compiler, in the form that a CUDA graph can capture."""
    return torch._C._aoti.AOTIModelPackageLoader(str(package), "model", True, 1, -1).run


def end_abandoned_capture(device: int, pool: tuple[int, int]) -> None:
    """Tells the CUDA allocator that a failed capture is over, which torch does itself from version 2.13.

    Until then the allocator frees no tensor that was used on two streams. See pytorch/pytorch#180395.
    """
    # The first call raises if the capture has been ended already, and the pool is then not ours to release.
    with suppress(AttributeError, RuntimeError):
        torch._C._cuda_endAllocateToPool(device, pool)
        torch._C._cuda_releasePool(device, pool)


try:
    signature_of(torch.ops.aten.add.out)
except AttributeError as error:
    raise ImportError(f"The signatures of torch's operators cannot be read: {error}") from error
