"""What recordings on the CPU and CUDA graphs share: a call is captured once, and then replayed."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from paceline.core.data import map_arrays
from paceline.learners.common.learner import TorchLearner
from paceline.learners.common.tensors import Tensors
from paceline.learners.execution.plain import Executor, Part, kind_of


class Graph(NamedTuple):
    """One captured call."""

    replay: Callable[[], None]
    output: Tensors
    """The tensors into which each replay writes its results."""


class ReplayingExecutor(Executor, ABC):
    """Keeps one graph for each part, phase and shape of argument."""

    def __init__(self, learner: TorchLearner) -> None:
        super().__init__(learner)
        self.graphs: dict[Hashable, Graph | None] = {}
        """None stands for a call that cannot be replayed."""
        self.calls: Counter[Hashable] = Counter()
        self._arguments: dict[Hashable, Any] = {}

    def call(self, part: Part, argument: Any, *phase: Hashable) -> Tensors:
        kind = kind_of(part, argument)
        key = kind, phase
        if self.released or self.graphs.get(key, True) is None:
            return part(argument, *phase)
        if kind in self._arguments:  # A graph always reads the same tensors.
            map_arrays(Tensor.copy_, self._arguments[kind], argument)
        else:
            self._arguments[kind] = map_arrays(Tensor.clone, argument)
        self.calls[key] += 1
        return _copy(self._capture_or_replay(key, partial(part, self._arguments[kind], *phase)))

    @abstractmethod
    def _capture_or_replay(self, key: Hashable, call: Callable[[], Tensors]) -> Tensors:
        """Has the effect of one `call`, and returns its results."""

    def release(self) -> None:
        super().release()
        self.graphs.clear()

    def _give_up(self, reason: str) -> None:
        self.release()
        self.warnings["recording"] = reason


def _copy(results: Tensors) -> Tensors:
    """Returns results that the next replay leaves alone. One kernel copies all the single numbers."""
    numbers = {name: tensor for name, tensor in results.items() if not tensor.dim()}
    copies = dict(zip(numbers, torch.stack(list(numbers.values())).unbind(), strict=True)) if numbers else {}
    return {name: copies[name] if name in copies else tensor.clone() for name, tensor in results.items()}
