"""Describes code that is no part of an importable module, such as a lambda or a script's class.

Such code may have no source, and depends on the values around it, so it is described by its instructions and
by the values that it reads. The rest of its script does not count.
"""

import dis
import hashlib
import os
import random
import sys
from collections.abc import Iterator, Mapping, MutableSequence
from contextlib import suppress
from functools import cached_property
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np

from paceline.platform.planning.user_modules import ENTRY_POINT, digest, is_library, source_of

SCALARS = (type(None), bool, int, float, complex, str, bytes)
OPAQUE = (random.Random, np.random.Generator, np.random.RandomState, type(os.environ))
"""The state of these differs from run to run of the same code."""
READS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF")
ATTRIBUTE_READS = ("LOAD_ATTR", "LOAD_METHOD")
GROWING = ("append", "add", "extend")
IDLE_ATTRIBUTES = {
    "__annotations__", "__dataclass_fields__", "__dataclass_params__", "__dict__", "__doc__",
    "__firstlineno__", "__module__", "__slotnames__", "__weakref__", "_abc_impl",
}  # fmt: skip


class Walk:
    """Describes objects, and notes the user's modules that they lead to."""

    def __init__(self, state: frozenset[str] = frozenset()) -> None:
        """The variables named in `state` are left out."""
        self.modules: set[str] = set()
        self.changed: set[str] = set()
        """The variables that the code itself changes, such as a counter or a log."""
        self._state = state
        self._seen: dict[int, tuple[object, str]] = {}  # Holding an object keeps its id from being reused.

    def describe(self, value: Any) -> str:
        if isinstance(value, str | PurePath):
            return self._text(str(value))
        if isinstance(value, SCALARS):
            return repr(value)
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "a cycle"
            try:
                parts = self._parts(value)
            except Exception:  # A lock, a socket or a handle has no content that can be read.
                parts = type(value).__qualname__
            self._seen[id(value)] = value, digest(parts)
        return self._seen[id(value)][1]

    def _text(self, text: str) -> str:
        """A text may name an environment or its class. A path counts from the script's folder."""
        if entry_point := ENTRY_POINT.fullmatch(text):
            self.modules.add(entry_point[1])
        spec = gym.registry.get(text.rpartition(":")[2])
        registered = spec and self.describe(spec)
        folder = PurePath(getattr(sys.modules["__main__"], "__file__", "")).parent
        return repr((text.replace(str(folder), ".") if folder.name else text, registered))

    def _parts(self, value: Any) -> object:
        match value:
            case ModuleType():
                self.modules.add(value.__name__)
                return value.__name__
            case type() | FunctionType():
                return self._definition(value)
            case CodeType():
                return [(step.opname, self.describe(step.argval)) for step in _instructions(value)]
            case MethodType():
                return self._each(value.__func__, value.__self__)
            case staticmethod() | classmethod():
                return self._each(value.__func__)
            case property():
                return self._each(value.fget, value.fset)
            case cached_property():
                return self._each(value.func)
            case gym.envs.registration.EnvSpec():
                creator = value.entry_point
                module = creator.partition(":")[0] if isinstance(creator, str) else creator.__module__
                if is_library(module):
                    return value.id
                return self._each(value.entry_point, value.kwargs, value.max_episode_steps)
            case set() | frozenset():
                return sorted(self._each(*value))
            case _ if type(value) in (list, tuple):
                return self._each(*value)
            case _ if type(value) is dict:
                return self._each(*value.keys(), *value.values())
        return self._object(value)

    def _each(self, *values: Any) -> list[str]:
        return [self.describe(value) for value in values]

    def _object(self, value: Any) -> object:
        if isinstance(value, OPAQUE):
            return type(value).__qualname__
        # A part of a Hydra config also refers to the whole, which holds the seed.
        if isinstance(value, Mapping | MutableSequence) and is_library(type(value).__module__):
            return self.describe(dict(value) if isinstance(value, Mapping) else list(value))
        if hasattr(value, "__array__") and is_library(type(value).__module__):
            array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
            if array.dtype.hasobject:
                return self.describe(array.tolist())
            return array.dtype.str, array.shape, hashlib.sha256(array.tobytes()).hexdigest()
        kind = self.describe(type(value))
        if "__wrapped__" in getattr(value, "__dict__", ()):  # It is a function inside a cache or a compiler.
            return kind, self.describe(value.__wrapped__)
        try:
            recipe = value.__reduce_ex__(4)
        except Exception:
            return kind, self.describe(getattr(value, "__dict__", None))
        if isinstance(recipe, str):
            return kind, recipe
        return kind, self._each(*(list(part) if isinstance(part, Iterator) else part for part in recipe))

    def _definition(self, value: type | FunctionType) -> object:
        module, name = value.__module__, value.__qualname__
        if is_library(module):  # A function that a library made may hold the user's function or values.
            cells = getattr(value, "__closure__", None) if "<locals>" in name else None
            return name, self._each(*(cell.cell_contents for cell in cells or ()))
        if "<" not in name and source_of(module):
            self.modules.add(module)
            return name
        if isinstance(value, FunctionType):
            defaults = self._each(value.__code__, value.__defaults__, value.__kwdefaults__)
            return defaults, list(self._surroundings(value)), self.describe(vars(value).get("__wrapped__"))
        names = sorted(vars(value).keys() - IDLE_ATTRIBUTES - self._state)
        return self._each(*value.__bases__), [(name, self.describe(vars(value)[name])) for name in names]

    def _surroundings(self, function: FunctionType) -> Iterator[str]:
        """Yields what a function reads from its closure and its globals."""
        closure = {}
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # The variable has no value yet.
                closure[name] = cell.cell_contents
        for steps in _blocks(function.__code__):
            for i, step in enumerate(steps):
                scope = closure if step.opname.endswith("_DEREF") else function.__globals__
                name = step.argval
                if step.opname == "IMPORT_NAME":
                    self.modules |= {name, *(f"{name}.{part}" for part in steps[i - 1].argval or ())}
                elif step.opname in ("STORE_GLOBAL", "STORE_DEREF"):
                    self.changed |= {name} & scope.keys()
                elif step.opname == "STORE_ATTR" and _counts_in_class(steps[max(0, i - 6) : i], name):
                    self.changed.add(name)
                elif step.opname in READS and name in scope and name not in self._state:
                    if steps[i + 1].opname in ATTRIBUTE_READS and steps[i + 1].argval in GROWING:
                        self.changed |= {name} if isinstance(scope[name], list | set) else set()
                    yield self._part_read(scope[name], steps[i + 1 : i + 20])

    def _part_read(self, whole: Any, following: list[dis.Instruction]) -> str:
        """Describes only `args.gain` or `config["gain"]`, so that a seed beside it does not count."""
        part = whole
        for is_attribute, key in _path(following):
            if isinstance(part, ModuleType):
                self.modules.add(part.__name__)
            elif isinstance(part, type):
                break
            try:
                inner = getattr(part, key) if is_attribute else part[key]
            except Exception:
                if key is not None and not is_attribute and isinstance(part, Mapping):
                    return "missing"
                break
            if getattr(inner, "__self__", None) is part:  # A method may read any part of its object.
                break
            part = inner
        if isinstance(whole, ModuleType) and not (isinstance(part, (*SCALARS, ModuleType)) or callable(part)):
            part = whole
        return self.describe(part)


def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [
        # Python 3.11 does not look up the names of a call's keyword arguments.
        step._replace(argval=code.co_consts[step.arg or 0]) if step.opname == "KW_NAMES" else step
        for step in dis.get_instructions(code)
        if step.opname not in ("NOP", "EXTENDED_ARG")
    ]


def _blocks(code: CodeType) -> Iterator[list[dis.Instruction]]:
    """Yields the instructions of a function, and those of each function that is defined in it."""
    yield _instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _blocks(constant)


def _path(steps: list[dis.Instruction]) -> Iterator[tuple[bool, Any]]:
    """Yields the keys by which these instructions reach into a value, and whether each is an attribute."""
    while len(steps) > 1:
        first, second, *rest = steps
        if first.opname in ATTRIBUTE_READS and first.argval == "get" and second.opname == "LOAD_CONST":
            yield False, second.argval
            return
        if first.opname in ATTRIBUTE_READS:
            yield True, first.argval
            steps = steps[1:]
        elif (first.opname, second.opname) == ("LOAD_CONST", "BINARY_SUBSCR"):
            yield False, first.argval
            steps = rest
        else:
            return


def _counts_in_class(before: list[dis.Instruction], name: str) -> bool:
    """Whether the instructions before a store are those of `Class.name += constant`."""
    if len(before) < 6 or (before[1].opname, before[2].argval) != ("COPY", name):
        return False
    return before[0].opname != "LOAD_FAST" or before[0].argval == "cls"
