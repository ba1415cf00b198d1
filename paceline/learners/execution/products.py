"""Hands an update's large matrix products to oneDNN, on AMD's processors with AVX-512.

Torch gives float32 products to MKL, which uses AVX-512 only on Intel's processors. On AMD's it is therefore
half as fast as oneDNN, which torch also ships.
"""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor

from paceline.learners.execution.kernels import Args, Kwargs
from paceline.learners.execution.torch_internals import Interceptor, Operator, onednn_linear

aten = torch.ops.aten
PRODUCTS = {aten.mm.default, aten.addmm.default, aten.bmm.default, aten.baddbmm.default}
LEAST_MULTIPLY_ADDS = 8e6  # On a smaller product, the cost of calling oneDNN outweighs its speed.


def fast_products() -> AbstractContextManager[object]:
    """Returns a context in which large float32 products run on oneDNN, if that suits the processor."""
    processor = getattr(torch.cpu, "get_capabilities", dict)()  # An older torch cannot say, and keeps MKL.
    suits = processor.get("cpu_name", "").startswith("AMD") and processor.get("avx512_f")
    return _OnOneDNN() if suits and onednn_linear else nullcontext()


class _OnOneDNN(Interceptor):
    def __torch_dispatch__(
        self, op: Operator, types: object, args: Args = (), kwargs: Kwargs | None = None
    ) -> object:
        if op in PRODUCTS and not kwargs:
            *bias, left, right = (argument for argument in args if isinstance(argument, Tensor))
            large = left.shape[-2] * left.shape[-1] * right.shape[-1] >= LEAST_MULTIPLY_ADDS
            if large and left.dtype == torch.float32:
                product = _multiply(left, right)
                return product.add_(bias[0]) if bias else product
        return op(*args, **(kwargs or {}))


def _multiply(left: Tensor, right: Tensor) -> Tensor:
    if left.dim() == 3:
        return torch.stack([_multiply(*pair) for pair in zip(left, right, strict=True)])
    assert onednn_linear
    # oneDNN has fast kernels only for a matrix that is dense by rows or by columns.
    weight = right.T if right.T.is_contiguous() else right.contiguous().T
    return onednn_linear(left.contiguous(), weight, None, "none", [], "")
