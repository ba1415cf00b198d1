"""Writes down the operators that one update calls, as plain data that another process can compile."""

import copyreg
import math
import pkgutil
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, UntypedStorage

from paceline.learners.common.tensors import Tensors
from paceline.learners.execution.kernels import Args, Kwargs
from paceline.learners.execution.products import multiply_adds
from paceline.learners.execution.recording import READS_VALUES
from paceline.learners.execution.torch_internals import (
    Interceptor,
    Operator,
    signature_of,
    tree_leaves,
    tree_map_only,
)

aten = torch.ops.aten
# Pickle would look for a memory format in the first module that imports torch, which may be a user's script.
copyreg.pickle(torch.memory_format, lambda form: (pkgutil.resolve_name, (str(form),)))


class NotCompiled(Exception):
    """The reason why an update cannot be compiled, such as something that a trace cannot express."""


class Slot(int):
    """Stands for a tensor in a trace."""

    def __repr__(self) -> str:
        return f"%{int(self)}"


class Step(NamedTuple):
    """One call of an operator, with slots in place of tensors."""

    operator: str
    args: Args
    kwargs: Kwargs
    results: list[Slot | None]


class Trace(NamedTuple):
    """A function of tensors. It holds no weight and no name, so equal traces can share a compiled form."""

    inputs: list[tuple[Slot, tuple[int, ...], torch.dtype, str]]
    """The slot, shape, type and device of the arguments, then of the random draws, then of the state."""
    steps: list[Step]
    outputs: list[Slot]


class Tracer(Interceptor):
    """Traces the code in its `with` block, as a function of `arguments` and of what that code reads itself.

    Random draws become inputs, so that a compiled update takes the same numbers from the same generator.
    """

    def __init__(self, arguments: list[Tensor]) -> None:
        """The arguments must be contiguous, and share no memory."""
        super().__init__()
        self.draws: list[Callable[[], Tensor]] = []
        self.state: list[Tensor] = []
        """The stretches of memory that the code found in place, such as weights. `finish` fills this."""
        self.products: list[int] = []
        """The multiply-adds of each matrix product."""
        self._steps: list[Step] = []
        self._slots: dict[Hashable, Slot] = {}
        self._count = 0
        self._made: set[UntypedStorage] = set()
        self._found: dict[UntypedStorage, list[tuple[Slot, Tensor]]] = defaultdict(list)
        self._inputs = [(self._add(tensor), tensor) for tensor in arguments]

    def __torch_dispatch__(
        self, op: Operator, types: object, args: Args = (), kwargs: Kwargs | None = None
    ) -> object:
        kwargs = kwargs or {}
        given = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        if READS_VALUES.intersection(op.tags):
            raise NotCompiled(f"{op} reads a tensor's values")
        if torch.Tag.nondeterministic_seeded in op.tags:
            return self._draw(op, args, kwargs, given)
        if op is aten.lift_fresh.default:  # This is `torch.tensor`, whose values become part of the trace.
            like = {"dtype": given[0].dtype, "device": given[0].device}
            self._steps.append(Step("constant", (given[0].tolist(),), like, [self._add(given[0])]))
            return op(*args)
        reshapes = torch.Tag.inplace_view in op.tags
        if (op.is_view or reshapes) and given[0].untyped_storage() not in self._made:
            return op(*args, **kwargs)  # A view of the state is found again by its place in memory.
        arguments, options = tree_map_only(Tensor, self._slot, (args, kwargs))
        result = op(*args, **kwargs)
        if work := multiply_adds(op, args):
            self.products += [work] * math.prod(result.shape[:-2])
        made = [] if signature_of(op).mutates and not reshapes else tree_leaves(result)
        results = [self._add(leaf) if isinstance(leaf, Tensor) else None for leaf in made]
        self._steps.append(
            Step(str(op).replace("_.", ".") if reshapes else str(op), arguments, options, results)
        )
        return result

    def finish(self, results: Tensors) -> Trace:
        outputs = [self._slot(tensor) for tensor in results.values()]
        views = [step for found in self._found.values() for step in self._view_state(found)]
        inputs = [(slot, tuple(t.shape), t.dtype, t.device.type) for slot, t in self._inputs]
        return Trace(inputs, views + self._steps, outputs)

    def _draw(self, op: Operator, args: Args, kwargs: Kwargs, given: list[Tensor]) -> object:
        fills = signature_of(op).mutates
        if len(given) > (fills or "_like" in str(op)):
            raise NotCompiled(f"{op} draws numbers that depend on a tensor")
        blank = [given[0].new_empty(given[0].shape)] if given else []
        self.draws.append(partial(op, *blank, *args[len(blank) :], **kwargs))
        drawn = self.draws[-1]()
        self._inputs.append((self._add(drawn), drawn))
        return self.__torch_dispatch__(aten.copy_.default, (), (given[0], drawn)) if fills else drawn

    def _new_slot(self) -> Slot:
        self._count += 1
        return Slot(self._count)

    def _add(self, tensor: Tensor) -> Slot:
        self._made.add(tensor.untyped_storage())
        slot = self._slots[_place(tensor)] = self._new_slot()
        return slot

    def _slot(self, tensor: Tensor) -> Slot:
        if (place := _place(tensor)) not in self._slots:
            if tensor.untyped_storage() in self._made:
                raise NotCompiled("a tensor was reshaped without an operator")
            self._slots[place] = self._new_slot()
            self._found[tensor.untyped_storage()].append((self._slots[place], tensor.detach()))
        return self._slots[place]

    def _view_state(self, found: list[tuple[Slot, Tensor]]) -> Iterator[Step]:
        """Makes one input of each stretch of overlapping tensors, since no two inputs may share memory."""
        stretches: list[list[Any]] = []
        for slot, tensor in sorted(found, key=lambda entry: entry[1].storage_offset()):
            if not stretches or tensor.storage_offset() >= stretches[-1][1]:
                stretches.append([tensor.storage_offset(), 0, []])
            stretches[-1][1] = max(stretches[-1][1], tensor.storage_offset() + _span(tensor))
            stretches[-1][2].append((slot, tensor))
        for start, end, members in stretches:
            self.state.append(members[0][1].as_strided([end - start], [1], start))
            self._inputs.append((whole := self._new_slot(), self.state[-1]))
            for slot, tensor in members:
                offset, part = tensor.storage_offset() - start, self._new_slot()
                yield Step("aten.slice.Tensor", (whole, 0, offset, offset + _span(tensor)), {}, [part])
                yield Step("arrange", (part, tuple(tensor.shape), tensor.stride()), {}, [slot])


def _place(tensor: Tensor) -> Hashable:
    """Autograd hands tensors on as new objects, so they are known by their memory, which this keeps alive."""
    return tensor.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype


def _span(tensor: Tensor) -> int:
    reach = 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return reach if tensor.numel() else 0
