"""Turns one call of a torch operator into the cheapest call that repeats it on the same tensors."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only


class Interceptor(TorchDispatchMode):
    """Sees every operator that is called inside its `with`."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would spend seconds importing its compiler


def bound(op: Any, args: Any, kwargs: Any) -> Callable[[], Any]:
    """`torch.add` reads its arguments sooner than `aten.add.out`, so it stands in if it means the same."""
    name, plain = op.overloadpacket.__name__, partial(op, *args, **kwargs)
    binding = getattr(torch._C._VariableFunctions, name, None) or getattr(torch._C.TensorBase, name, None)
    if not callable(binding):
        return plain
    quick = partial(binding, *args, **kwargs)
    meant = _first_call(plain)
    return quick if meant and _first_call(quick) == meant else plain


class _Called(Exception):
    pass


class _Stopper(Interceptor):
    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        raise _Called(op, *tree_map_only(Tensor, id, (args, kwargs or {})))


def _first_call(function: Callable[[], Any]) -> tuple[Any, ...] | None:
    """The operator that `function` would begin with, and its arguments. Nothing is run."""
    try:
        with _Stopper():
            function()
    except _Called as call:
        return call.args
    except (TypeError, RuntimeError):  # it takes other arguments
        pass
    return None


def writing_into(outputs: Any, op: Any, args: Any, kwargs: Any) -> Callable[[], Any]:
    """`bound`, for an operator that would return new tensors."""
    variant, names = _out_variant(op)
    if variant and isinstance(outputs, Tensor):
        return bound(variant, args, {**kwargs, names[0]: outputs})
    run, targets = bound(op, args, kwargs), tree_leaves(outputs)

    def run_and_copy() -> None:
        fresh = run()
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
