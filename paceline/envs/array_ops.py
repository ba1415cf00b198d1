"""The few array operations that differ between NumPy and torch, so that one codec also serves ONNX export."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike


class ArrayOrTensor(Protocol):
    """The part of their interface that NumPy arrays and torch tensors share, as far as the codecs use it."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    def reshape(self, shape: tuple[int, ...], /) -> Self: ...
    def swapaxes(self, first: int, second: int, /) -> Self: ...
    def __getitem__(self, index: tuple[slice, Self | slice | None], /) -> Self: ...
    def __add__(self, other: Self | int, /) -> Self: ...
    def __sub__(self, other: Self, /) -> Self: ...
    def __mul__(self, other: Self, /) -> Self: ...
    def __matmul__(self, other: Self, /) -> Self: ...
    def __truediv__(self, other: int, /) -> Self: ...
    def __gt__(self, other: int, /) -> Self: ...
    def __eq__(self, other: object, /) -> Any: ...  # The result is an array, where `object` promises a bool.
    def __ne__(self, other: object, /) -> Any: ...


ArrayT = TypeVar("ArrayT", bound=ArrayOrTensor)


class ArrayOps(NamedTuple, Generic[ArrayT]):
    """One array library's way to make a constant, change a dtype, clip values and join columns."""

    constant: Callable[[np.ndarray], ArrayT]
    cast: Callable[[ArrayT, DTypeLike], ArrayT]
    clip: Callable[[ArrayT, ArrayT, ArrayT], ArrayT]
    join_columns: Callable[[Sequence[ArrayT]], ArrayT]


NUMPY: ArrayOps[np.ndarray] = ArrayOps(
    constant=lambda array: array,
    cast=np.ascontiguousarray,
    clip=lambda array, low, high: np.minimum(np.maximum(array, low), high),
    join_columns=lambda arrays: arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis=1),
)
