"""Lets a recording's intermediate tensors share memory, so that a replay stays in the processor's cache."""

import weakref
from collections import defaultdict
from dataclasses import dataclass

import torch
from torch import Tensor, UntypedStorage


@dataclass(eq=False)
class Block:
    """The memory of one intermediate result, and the numbers of the first and last kernels that use it."""

    original: "weakref.ref[UntypedStorage]"
    first_use: int
    last_use: int
    size: int = 0


@dataclass(frozen=True)
class View:
    """Describes a tensor within a block, without keeping its memory alive."""

    block: Block
    dtype: torch.dtype
    offset: int
    shape: torch.Size
    strides: tuple[int, ...]


class ScratchMemory:
    """Follows the memory that a series of kernels allocates, and then finds the least that can replace it."""

    def __init__(self) -> None:
        self._live: weakref.WeakKeyDictionary[UntypedStorage, Block] = weakref.WeakKeyDictionary()
        self._blocks: list[Block] = []
        self._places: dict[Block, UntypedStorage] = {}

    def note_allocation(self, tensor: Tensor, kernel: int) -> None:
        if (storage := tensor.untyped_storage()) not in self._live:
            self._live[storage] = Block(weakref.ref(storage), kernel, kernel)
            self._blocks.append(self._live[storage])

    def note_use(self, tensor: Tensor, kernel: int) -> Tensor | View:
        """Returns what a recording should keep in place of the tensor."""
        storage = tensor.untyped_storage()
        if (block := self._live.get(storage)) is None:
            return tensor.detach()  # An alias keeps the present shape and lets go of the autograd graph.
        block.last_use, block.size = kernel, max(block.size, storage.nbytes())
        return View(block, tensor.dtype, int(tensor.storage_offset()), tensor.shape, tensor.stride())

    def assign(self) -> None:
        """Gives each block the memory that was freed last. A block that the caller still holds stays put."""
        free: dict[int, list[UntypedStorage]] = defaultdict(list)
        temporary = []
        for block in self._blocks:
            if (held := block.original()) is None:
                temporary.append(block)
            else:
                self._places[block] = held
        ending = sorted(temporary, key=lambda block: block.last_use, reverse=True)
        for block in temporary:
            while ending[-1].last_use < block.first_use:
                ended = ending.pop()
                free[ended.size].append(self._places[ended])
            self._places[block] = free[block.size].pop() if free[block.size] else UntypedStorage(block.size)

    def tensor_for(self, view: View) -> Tensor:
        """Call `assign` first."""
        place = self._places[view.block]
        return torch.empty(0, dtype=view.dtype).set_(place, view.offset, view.shape, view.strides)
