"""Updates captured once for each phase and then replayed: as CUDA graphs, or as recordings on the CPU."""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from paceline.core.data import map_arrays
from paceline.core.protocols import Update
from paceline.learners.common.learner import TorchLearner
from paceline.learners.execution.recording import Recording
from paceline.learners.execution.recording_check import agree

CUDA_WARM_UPS = 3  # cuBLAS and cuDNN set themselves up in the first calls, which a graph cannot hold
# A value that was baked into a recording may happen to be right at first.
CHECKED_REPLAYS = {1, 2, *(4**power for power in range(1, 16))}
NOT_REPLAYABLE = (
    "a recorded update differed from the plain one, so updates now run plainly, which is slower. "
    "Keep the update to tensor operations, with no `.tolist()`, `.numpy()` or `torch.tensor`, "
    "or set learner.graph=false"
)


class Graph(NamedTuple):
    replay: Callable[[], None]
    output: Update
    """Overwritten by each replay."""


class GraphedUpdates:
    """Gives the results of `learner.update`. All batches must have the same shapes."""

    def __init__(self, learner: TorchLearner, warn: Callable[[dict[str, str]], None]) -> None:
        """`warn` hears, by topic, why updates are no longer replayed."""
        self._learner = learner
        self._warn = warn
        self._replays: Counter[Hashable] = Counter()
        self._batch: Any = None
        self._graphs: dict[Hashable, Graph | None] = {None: None}
        self._warm_ups: Counter[Hashable] = Counter()
        self._stream = torch.cuda.Stream() if learner.device.type == "cuda" else None

    def __call__(self, batch: Any) -> Update:
        learner, phase = self._learner, self._learner.phase()
        if phase not in self._graphs:
            self._load(batch)
            output = self._capture_on_gpu(phase, self._stream) if self._stream else self._record(phase)
        elif graph := self._graphs[phase]:
            self._load(batch)
            self._replays[phase] += 1
            checking = self._stream is None and self._replays[phase] in CHECKED_REPLAYS
            output = self._check(graph) if checking else self._replay(graph)
        else:
            return learner.update(batch)
        metrics = dict(zip(output.metrics, torch.stack(list(output.metrics.values())), strict=True))
        return Update(metrics, None if output.priorities is None else output.priorities.clone())

    def _replay(self, graph: Graph) -> Update:
        graph.replay()
        self._learner.updates += 1
        return graph.output

    def _check(self, graph: Graph) -> Update:
        same, output = agree(
            self._learner, lambda: self._replay(graph), lambda: self._learner.update(self._batch)
        )
        if not same:
            self._graphs = dict.fromkeys(self._graphs)
            self._warn({"recording": NOT_REPLAYABLE})
        return output

    def _load(self, batch: Any) -> None:
        if self._batch is None:
            self._batch = map_arrays(Tensor.clone, batch)
        else:
            map_arrays(Tensor.copy_, self._batch, batch)

    def _record(self, phase: Hashable) -> Update:
        with Recording() as recording:
            output = self._learner.update(self._batch)
        self._graphs[phase] = Graph(recording.replay, output) if recording.replayable else None
        return output

    def _capture_on_gpu(self, phase: Hashable, stream: torch.cuda.Stream) -> Update:
        learner = self._learner
        if self._warm_ups[phase] < CUDA_WARM_UPS:  # real updates, so none is wasted
            self._warm_ups[phase] += 1
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                output = learner.update(self._batch)
            torch.cuda.current_stream().wait_stream(stream)
            return output
        graph = torch.cuda.CUDAGraph()
        graph.register_generator_state(learner.generator)
        with torch.cuda.graph(graph, stream=stream):
            output = learner.update(self._batch)
        graph.replay()  # capturing ran the Python, and none of the kernels
        self._graphs[phase] = Graph(graph.replay, output)
        return output
