"""Updates captured once for each phase and then replayed: as CUDA graphs, or as recordings on the CPU."""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import NamedTuple

import torch
from torch import Tensor

from paceline.core.data import map_arrays
from paceline.core.protocols import Update
from paceline.learners.common.learner import TorchLearner
from paceline.learners.common.tensors import TensorBatch
from paceline.learners.execution.recording_check import check_replay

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
    "Keep the update to tensor operations, with no `.item()`, or set learner.graph=false"
)


class Graph(NamedTuple):
    """One captured update."""

    replay: Callable[[], None]
    output: Update[Tensor]
    """The tensors into which each replay writes its results."""


class GraphedUpdates:
    """A faster stand-in for `learner.update`, equal to rounding. All batches must have the same shapes."""

    def __init__(self, learner: TorchLearner, warn: Callable[[dict[str, str]], None]) -> None:
        """`warn` is called with `{topic: reason}` if updates cannot be replayed."""
        self._learner = learner
        self._warn = warn
        self._replays: Counter[Hashable] = Counter()
        self._batch: TensorBatch | None = None
        self._graphs: dict[Hashable, Graph | None] = {None: None}
        self._plain = False
        self._warm_ups: Counter[Hashable] = Counter()
        self._stream = torch.cuda.Stream() if learner.device.type == "cuda" else None

    def __call__(self, batch: TensorBatch) -> Update[Tensor]:
        learner, phase = self._learner, self._learner.phase()
        if self._plain:
            return learner.update(batch)
        if phase not in self._graphs:
            batch, stream = self._load(batch), self._stream
            output = self._capture_on_gpu(phase, batch, stream) if stream else self._record(phase, batch)
        elif graph := self._graphs[phase]:
            batch = self._load(batch)
            self._replays[phase] += 1
            checking = self._stream is None and self._replays[phase] in CHECKED_REPLAYS
            output = self._check(graph, batch) if checking else self._replay(graph)
        else:
            return learner.update(batch)
        metrics = dict(zip(output.metrics, torch.stack(list(output.metrics.values())), strict=True))
        return Update(metrics, None if output.priorities is None else output.priorities.clone())

    def _replay(self, graph: Graph) -> Update[Tensor]:
        graph.replay()
        self._learner.updates += 1
        return graph.output

    def _check(self, graph: Graph, batch: TensorBatch) -> Update[Tensor]:
        same, output = check_replay(
            self._learner, lambda: self._replay(graph), lambda: self._update_on_cpu(batch)
        )
        if not same:
            self._give_up(NOT_REPLAYABLE)
        return output

    def _give_up(self, reason: str) -> None:
        self._plain = True
        self._graphs.clear()
        self._warn({"recording": reason})

    def _load(self, batch: TensorBatch) -> TensorBatch:
        """Copies a batch into the tensors that every captured update reads, and returns those."""
        if self._batch is None:
            self._batch = map_arrays(Tensor.clone, batch)
        else:
            map_arrays(Tensor.copy_, self._batch, batch)
        return self._batch

    def _record(self, phase: Hashable, batch: TensorBatch) -> Update[Tensor]:
        try:
            from paceline.learners.execution.recording import Recording
        except ImportError as error:  # A recording relies on private names, which a later torch may lack.
            self._give_up(NOT_RECORDABLE.format(version=torch.__version__, error=error))
            return self._learner.update(batch)
        with Recording() as recording:
            output = self._update_on_cpu(batch)
        self._graphs[phase] = Graph(recording.finish(), output) if recording.replayable else None
        return output

    def _update_on_cpu(self, batch: TensorBatch) -> Update[Tensor]:
        """Runs the update with the products that a recording uses, so that both give the same bits."""
        from paceline.learners.execution.products import FastProducts

        with FastProducts():
            return self._learner.update(batch)

    def _capture_on_gpu(
        self, phase: Hashable, batch: TensorBatch, stream: torch.cuda.Stream
    ) -> Update[Tensor]:
        learner = self._learner
        if self._warm_ups[phase] < CUDA_WARM_UPS:  # Warm-ups are real updates, so none is wasted.
            self._warm_ups[phase] += 1
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                output = learner.update(batch)
            torch.cuda.current_stream().wait_stream(stream)
            return output
        updates, random_state = learner.updates, learner.generator.get_state()
        try:
            graph = torch.cuda.CUDAGraph()
            graph.register_generator_state(learner.generator)
            # A capture that fails does not switch back to the earlier stream, so the outer context does.
            with torch.cuda.stream(stream), torch.cuda.graph(graph, stream=stream):
                output = learner.update(batch)
        except RuntimeError as error:
            # No kernel has run, but the update may have been counted, and the generator is left unusable.
            learner.updates, learner.generator = updates, torch.Generator(learner.device)
            learner.generator.set_state(random_state)
            self._give_up(NOT_CAPTURABLE.format(error=str(error).partition("\n")[0]))
            return learner.update(batch)
        graph.replay()  # Capturing ran the Python code, but none of the kernels.
        self._graphs[phase] = Graph(graph.replay, output)
        return output
