"""Lets the code that encodes and acts take NumPy arrays, or torch tensors while it is traced for ONNX.

Such code is given `numpy` or `torch` as `xp`, and keeps to the functions that both have under one name.
"""

from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

AnyArray = Any
"""An array of the library that is given as `xp`."""


def cast(xp: ModuleType, array: AnyArray, dtype: DTypeLike) -> AnyArray:
    return np.ascontiguousarray(array, dtype) if xp is np else array.to(getattr(xp, np.dtype(dtype).name))


def join_columns(xp: ModuleType, arrays: list[AnyArray]) -> AnyArray:
    return arrays[0] if len(arrays) == 1 else xp.concatenate(arrays, axis=1)
