"""Updates captured once for each phase and then replayed: as CUDA graphs, or as recordings on the CPU."""

from collections import Counter
from collections.abc import Callable, Hashable
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from paceline.core.data import Tree, leaves_of, map_arrays
from paceline.core.protocols import Update
from paceline.learners.common.learner import TorchLearner
from paceline.learners.common.peers import Peers
from paceline.learners.common.tensors import Tensors, Uploaded
from paceline.learners.execution.cuda_graphs import CudaGraphs, NotCaptured
from paceline.learners.execution.phases import first_updates_of_phases
from paceline.learners.execution.recording_check import check_replay
from paceline.learners.execution.rollback import Rollback, holds_own_optimizer

PRIORITIES = ""  # This key holds the priorities among an update's results. No metric is nameless.
CUDA_WARM_UPS = 3  # The first calls set up cuBLAS and cuDNN, which a graph cannot capture.
# These replays are checked, and not only the first, as a value baked into a recording may be right at first.
CHECKED_REPLAYS = {1, 2, *(4**power for power in range(1, 16))}
NOT_REPLAYABLE = (
    "a recorded update differed from the plain one, so updates now run plainly, which is slower. "
    "Keep the update to tensor operations, with no `.tolist()`, `.numpy()` or `torch.tensor`, "
    "or set learner.graph=false"
)
NOT_RECORDABLE = (
    "updates cannot be recorded with torch {version}, so they run plainly, which is slower ({error}). "
    "Install an earlier torch, or set learner.graph=false"
)
NOT_CAPTURABLE = (
    "an update could not be captured as a CUDA graph, so updates now run plainly, which is slower ({error}). "
    "Keep the update to tensor operations, with no `.item()`, lower algo.batch_size if memory ran out, "
    "or set learner.graph=false"
)


class Graph(NamedTuple):
    """One captured call."""

    replay: Callable[[], None]
    output: Tensors
    """The tensors into which each replay writes its results."""
    updates: int
    """The number of updates that the call counts."""


class GraphedUpdates:
    """A faster stand-in for `learner.update`, equal to rounding.

    It captures a whole update if that has a phase, and otherwise the parts that go through `learner.capture`.
    """

    def __init__(
        self,
        learner: TorchLearner,
        update: Callable[[Any], Update[Tensor]],
        warn: Callable[[dict[str, str]], None],
    ) -> None:
        """`update` calls the learner's. `warn` gets `{topic: reason}` if updates cannot be replayed."""
        self._learner, self._update = learner, update
        self._warn = warn
        self.peers = Peers()
        self._replays: Counter[Hashable] = Counter()
        self._arguments: dict[Hashable, Any] = {}
        self._graphs: dict[Hashable, Graph | None] = {}
        self._plain = self._running = False
        self._warm_ups: Counter[Hashable] = Counter()
        self._cuda = CudaGraphs(learner) if learner.device.type == "cuda" else None
        self._rehearsed = False
        learner.capturer = self._run

    def __call__(self, batch: Uploaded) -> Update[Tensor]:
        if (phase := self._learner.phase()) is None:
            return self._update(batch)
        if self._cuda and not self._rehearsed:
            self._rehearsed = True
            self._rehearse(batch)
        results = self._run(self._whole_update, batch, phase)
        priorities = results.pop(PRIORITIES, None)
        return Update(results, priorities)

    def _rehearse(self, batch: Uploaded) -> None:
        """Captures every phase and undoes its updates, so that a rare one cannot run out of memory later."""
        learner = self._learner
        firsts = first_updates_of_phases(learner)
        if len(firsts) < 2 or holds_own_optimizer(learner):
            return
        rollback = Rollback(learner, "cpu")
        try:
            # All the warm-ups come first, since they cannot use the memory that the graphs then hold.
            for updates in firsts * (CUDA_WARM_UPS + 1):
                learner.updates = updates
                self._run(self._whole_update, batch, learner.phase())
        finally:
            rollback.apply()

    def _whole_update(self, batch: Uploaded) -> Tensors:
        metrics, priorities = self._update(batch)
        return metrics | ({} if priorities is None else {PRIORITIES: priorities})

    def _run(self, function: Callable[[Tree], Tensors], argument: Tree, phase: Hashable = None) -> Tensors:
        kind = function, *(tensor.shape for tensor in leaves_of(argument))
        key = kind, phase
        if self._plain or self._running or self._graphs.get(key, True) is None:
            return function(argument)
        call, self._running = partial(function, self._load(kind, argument)), True
        try:
            if graph := self._graphs.get(key):
                self._replays[key] += 1
                checking = self._cuda is None and self._replays[key] in CHECKED_REPLAYS
                return _copy(self._check(graph, call) if checking else self._replay(graph))
            return _copy(self._capture(key, call, self._cuda) if self._cuda else self._record(key, call))
        finally:
            self._running = False

    def _replay(self, graph: Graph) -> Tensors:
        graph.replay()
        self._learner.updates += graph.updates
        return graph.output

    def _check(self, graph: Graph, call: Callable[[], Tensors]) -> Tensors:
        same, output = check_replay(self._learner, partial(self._replay, graph), partial(_run_on_cpu, call))
        # Learners that went different ways would no longer make the same calls to each other.
        if not self.peers.minimum(np.array(int(same))):
            self._give_up(NOT_REPLAYABLE)
        return output

    def release(self) -> None:
        """Drops what has been captured, and runs updates plainly from now on."""
        self._plain = True
        self._graphs.clear()
        if self._cuda:
            self._cuda.release()

    def _give_up(self, reason: str) -> None:
        self.release()
        self._warn({"recording": reason})

    def _load(self, kind: Hashable, argument: Tree) -> Tree:
        """Copies an argument into the tensors that captured calls of its kind read, and returns those."""
        if kind not in self._arguments:
            self._arguments[kind] = map_arrays(Tensor.clone, argument)
        else:
            map_arrays(Tensor.copy_, self._arguments[kind], argument)
        return self._arguments[kind]

    def _record(self, key: Hashable, call: Callable[[], Tensors]) -> Tensors:
        try:
            from paceline.learners.execution.recording import Recording
        except ImportError as error:  # A recording relies on private names, which a later torch may lack.
            self._give_up(NOT_RECORDABLE.format(version=torch.__version__, error=error))
            return call()
        before = self._learner.updates
        with Recording() as recording:
            output = _run_on_cpu(call)
        counted = self._learner.updates - before
        self._graphs[key] = Graph(recording.finish(), output, counted) if recording.replayable else None
        return output

    def _capture(self, key: Hashable, call: Callable[[], Tensors], cuda: CudaGraphs) -> Tensors:
        if self._warm_ups[key] < CUDA_WARM_UPS:
            self._warm_ups[key] += 1
            return cuda.warm_up(call)
        before = self._learner.updates
        try:
            replay, output = cuda.capture(call)
        except NotCaptured as error:
            self._give_up(NOT_CAPTURABLE.format(error=error))
            return call()
        replay()
        self._graphs[key] = Graph(replay, output, self._learner.updates - before)
        return output


def _run_on_cpu(call: Callable[[], Tensors]) -> Tensors:
    """Makes the call with the products that a recording uses, so that both give the same bits."""
    from paceline.learners.execution.products import FastProducts

    products = FastProducts()
    with products if products.enabled else nullcontext():
        return call()


def _copy(results: Tensors) -> Tensors:
    """Returns results that the next replay leaves alone. One kernel copies all the single numbers."""
    numbers = {name: tensor for name, tensor in results.items() if not tensor.dim()}
    copies = dict(zip(numbers, torch.stack(list(numbers.values())).unbind(), strict=True)) if numbers else {}
    return {name: copies[name] if name in copies else tensor.clone() for name, tensor in results.items()}
