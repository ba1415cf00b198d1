"""Hands an update's large matrix products to oneDNN, on AMD's processors with AVX-512.

Torch gives float32 products to MKL, which uses AVX-512 only on Intel's processors. On AMD's it is therefore
half as fast as oneDNN, which torch also ships.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, TypeVar

import torch

from paceline.learners.execution.kernels import Args, Kwargs
from paceline.learners.execution.torch_internals import Interceptor, Operator

aten = torch.ops.aten
PRODUCTS = {aten.mm.default, aten.addmm.default, aten.bmm.default, aten.baddbmm.default}
LEAST_MULTIPLY_ADDS = 8e6  # On a smaller product, the cost of calling oneDNN outweighs its speed.
Result = TypeVar("Result")


def multiply_adds(op: Operator, args: Any) -> int:
    """Returns the work for each pair of matrices in a product, and 0 for any other operator."""
    return args[-2].shape[-2] * args[-2].shape[-1] * args[-1].shape[-1] if op in PRODUCTS else 0


def with_fast_products(function: Callable[..., Result], largest: int) -> Callable[..., Result]:
    """Returns `function` with its products on oneDNN, if that suits the processor and the `largest` one."""
    return partial(_on_onednn, function) if largest >= LEAST_MULTIPLY_ADDS and _suits_onednn() else function


def fast_products() -> AbstractContextManager[object]:
    """Returns a context that chooses between MKL and oneDNN for each product, as a recording does."""
    return _ProductByProduct() if _suits_onednn() else nullcontext()


class _ProductByProduct(Interceptor):
    def __torch_dispatch__(
        self, op: Operator, types: object, args: Args = (), kwargs: Kwargs | None = None
    ) -> object:
        return with_fast_products(op, multiply_adds(op, args))(*args, **(kwargs or {}))


def _suits_onednn() -> bool:
    # An older torch cannot describe the processor, and keeps MKL.
    processor: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    is_amd = processor.get("cpu_name", "").startswith("AMD")
    return is_amd and processor.get("avx512_f", False) and not processor.get("amx_bf16")


def _on_onednn(function: Callable[..., Result], *args: object, **kwargs: object) -> Result:
    # Torch hands products to oneDNN only if that may round them to bfloat16, which it does only with AMX.
    setting = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    usual, setting.fp32_precision = setting.fp32_precision, "bf16"
    try:
        return function(*args, **kwargs)
    finally:
        setting.fp32_precision = usual
