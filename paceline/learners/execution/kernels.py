"""Turns one call of a torch operator into the cheapest call that repeats it on the same tensors."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import NoReturn

import torch
from torch import Tensor

from paceline.learners.execution.torch_internals import (
    Interceptor,
    Operator,
    python_binding,
    signature_of,
    tree_leaves,
    tree_map_only,
)

Args = Sequence[object]
Kwargs = Mapping[str, object]
ARITHMETIC = {"add", "add_", "sub", "sub_", "mul", "mul_", "div", "div_"}


def with_tensor_operand(op: Operator, args: Args) -> tuple[Operator, Args]:
    """Turns the number in a call such as `x * 2` into a tensor, which torch would do anew in every call."""
    packet = op.overloadpacket
    if packet.__name__ in ARITHMETIC and op in (packet.Tensor, packet.Scalar):
        match args:
            case (Tensor() as tensor, int() | float() as number) if tensor.dtype == torch.float32:
                return packet.Tensor, (tensor, tensor.new_tensor(number))
    return op, args


def bind(op: Operator, args: Args, kwargs: Kwargs) -> Callable[[], object]:
    """Returns a function that calls `op` with these arguments.

    A binding such as `torch.add` parses its arguments faster than `aten.add.out`, so it stands in for the
    operator wherever it leads to the same call.
    """
    plain, binding = partial(op, *args, **kwargs), python_binding(op)
    if binding is None:
        return plain
    quick = partial(binding, *args, **kwargs)
    expected = _first_call(plain)
    return quick if expected and _first_call(quick) == expected else plain


class _Called(Exception):
    pass


class _Stopper(Interceptor):
    def __torch_dispatch__(
        self, op: Operator, types: object, args: Args = (), kwargs: Kwargs | None = None
    ) -> NoReturn:
        raise _Called(op, *tree_map_only(Tensor, id, (args, kwargs or {})))


def _first_call(function: Callable[[], object]) -> tuple[object, ...] | None:
    """Returns the first operator that `function` calls, with its arguments, and does not run it."""
    try:
        with _Stopper():
            function()
    except _Called as call:
        return call.args
    except (TypeError, RuntimeError):  # The function does not take these arguments.
        pass
    return None


def bind_into(outputs: object, op: Operator, args: Args, kwargs: Kwargs) -> Callable[[], object]:
    """Returns a function that calls `op`, which would make new tensors, and puts its results in `outputs`."""
    variant = _out_variant(op)
    if variant and isinstance(outputs, Tensor):
        return bind(variant, args, {**kwargs, signature_of(variant).outputs[0]: outputs})
    run, targets = bind(op, args, kwargs), tree_leaves(outputs)

    def run_and_copy() -> None:
        results = run()
        values = results if isinstance(results, (tuple, list)) else [results]
        for target, value in zip(targets, values, strict=True):
            if target is not None:
                target.copy_(value)

    return run_and_copy


@cache
def _out_variant(op: Operator) -> Operator | None:
    """Returns the overload of `op` that takes the same arguments and `out=`, if there is one."""
    inputs = signature_of(op).inputs
    if "reduction" in dict(inputs):  # Losses with a reduction resize their `out` to use it as scratch space.
        return None
    for name in op.overloadpacket.overloads():
        overload = getattr(op.overloadpacket, name)
        signature = signature_of(overload)
        if signature.outputs and signature.inputs == inputs:
            return overload
    return None
