"""The few array operations that differ between numpy and torch, so that one codec also serves ONNX export."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

AnyArray = Any
"""A numpy array, or a torch tensor while a policy is exported."""


class ArrayOps(NamedTuple):
    """How one array library does these things."""

    constant: Callable[[np.ndarray], AnyArray]
    cast: Callable[[AnyArray, DTypeLike], AnyArray]
    clip: Callable[[AnyArray, AnyArray, AnyArray], AnyArray]
    join_columns: Callable[[Sequence[AnyArray]], AnyArray]


NUMPY = ArrayOps(
    constant=lambda array: array,
    cast=np.ascontiguousarray,
    clip=lambda array, low, high: np.minimum(np.maximum(array, low), high),
    join_columns=lambda arrays: arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis=1),
)
