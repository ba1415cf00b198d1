"""Moves arrays between NumPy, torch and JAX, without importing a library that the process does not use."""

import importlib
import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any, NamedTuple, TypeVar

import numpy as np

from paceline.envs.array_ops import AnyArray

Tree = TypeVar("Tree")
MODULES = {"numpy": "numpy", "torch": "torch", "jax": "jax.numpy"}


def library_of(value: object) -> str | None:
    """Returns "numpy", "torch" or "jax" for an array, and None for anything else."""
    if isinstance(value, np.ndarray):
        return "numpy"
    for library, kind in ("torch", "Tensor"), ("jax", "Array"):
        if isinstance(value, getattr(sys.modules.get(library), kind, ())):
            return library
    return None


def holds_numbers(value: Any) -> bool:
    """Returns whether this is an array, and not one of objects or text."""
    library = library_of(value)
    return library is not None and (library != "numpy" or value.dtype.kind in "biuf")


class Place(NamedTuple):
    """Where arrays live."""

    library: str = "numpy"
    device: str = "cpu"
    """The device as torch names it, such as `cuda:0`. JAX's arrays go to its default device."""

    @classmethod
    def of(cls, array: AnyArray) -> "Place":
        library = library_of(array) or "numpy"
        if library == "jax":
            device = next(iter(array.devices()))
            return cls(library, f"cuda:{device.id}" if device.platform == "gpu" else "cpu")
        return cls(library, str(array.device) if library == "torch" else "cpu")

    @property
    def xp(self) -> ModuleType:
        name = MODULES[self.library]
        return sys.modules.get(name) or importlib.import_module(name)

    @property
    def on_gpu(self) -> bool:
        return self.device != "cpu"

    def copy(self, values: Any, dtype: str | None = None) -> AnyArray:
        """Returns a new array here. Between torch and JAX on one GPU, DLPack keeps it off the host."""
        if type(values) is np.ndarray and self.library == "numpy":  # This is the quickest simulators' case.
            return np.array(values, dtype)
        xp, source = self.xp, library_of(values)
        kind = dtype and getattr(xp, "bool_" if dtype == "bool" and self.library != "torch" else dtype)
        if source == "torch" and values.requires_grad:
            values = values.detach()
        if self.library == "numpy":
            return np.array(values.cpu().numpy() if source == "torch" else values, kind)
        if self.library == "torch":
            if source != "torch":
                values = xp.from_dlpack(values) if source == "jax" else xp.from_numpy(np.array(values))
            return values.to(self.device, kind, copy=True)
        if source == "torch":  # JAX computes later, and by then the tensor's owner may have overwritten it.
            values = xp.from_dlpack(values.to(self.device, copy=True).contiguous())
        return xp.asarray(values if source in ("torch", "jax") else np.array(values), kind)

    def take(self, tree: Tree) -> Tree:
        """Returns nested dicts and tuples with their arrays here. It copies only those that are elsewhere."""
        value: Any = tree
        if holds_numbers(value):
            return value if Place.of(value) == self else self.copy(value)
        if isinstance(value, tuple):
            parts = map(self.take, value)
            return value._make(parts) if hasattr(value, "_make") else tuple(parts)  # type: ignore[return-value]
        if isinstance(value, Mapping):
            return {key: self.take(part) for key, part in value.items()}  # type: ignore[return-value]
        return tree

    def where(self, rows: AnyArray, marked: AnyArray, others: AnyArray) -> AnyArray:
        """Returns `others` [N, ...], with `marked` in the rows that `rows` [N] marks."""
        return self.xp.where(rows.reshape((-1,) + (1,) * (others.ndim - 1)), marked, others)


HOST = Place()
