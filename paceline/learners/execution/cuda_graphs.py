"""The executor that replays updates as CUDA graphs, which share one pool of memory."""

from collections.abc import Callable, Hashable
from contextlib import suppress

import torch

from paceline.core.errors import UsageError
from paceline.learners.common.learner import TorchLearner
from paceline.learners.common.tensors import Tensors, Uploaded
from paceline.learners.execution.replayed import Graph, ReplayingExecutor
from paceline.learners.execution.rollback import Rollback

FIRST_TORCH_THAT_FINDS_GENERATORS = "2.14"  # See pytorch/pytorch#176753.
WARM_UPS = 3  # The first calls set up cuBLAS and cuDNN, which a graph cannot capture.
UPDATES_AHEAD = 50_000  # This is several times any usual period between copies to a target network.
MOST_PHASES = 16
NOT_CAPTURABLE = (
    "an update could not be captured as a CUDA graph, so updates now run plainly, which is slower ({error}). "
    "Keep the update to tensor operations, with no `.item()`, lower algo.batch_size if memory ran out, "
    "or set learner.graph=false"
)


class CudaGraphExecutor(ReplayingExecutor):
    """The graphs can share memory because they never run at once, and each one's results are copied."""

    def __init__(self, learner: TorchLearner) -> None:
        super().__init__(learner)
        self._stream = torch.cuda.Stream()
        self._pool = torch.cuda.graph_pool_handle()
        self._captured: list[torch.cuda.CUDAGraph] = []

    def rehearse(self, batch: Uploaded) -> None:
        """Captures every phase before the first update, so that a rare one cannot run out of memory later."""
        learner = self.learner
        if self.calls or self.released or learner.phase() is None or learner.holds_torch_optimizer():
            return
        phases = [*self.phases_of(range(learner.updates, learner.updates + UPDATES_AHEAD)).items()]
        rollback = Rollback(learner, "cpu")
        try:
            # All the warm-ups come first, since they cannot use the memory that the graphs then hold.
            for phase, updates in phases[:MOST_PHASES] * (WARM_UPS + 1):
                learner.updates = updates[0]
                self.call(self.update, batch, phase)
        finally:
            rollback.apply()

    def _capture_or_replay(self, key: Hashable, call: Callable[[], Tensors]) -> Tensors:
        if self.calls[key] <= WARM_UPS:
            return self._warm_up(call)
        if (graph := self.graphs.get(key) or self._capture(call)) is None:
            return call()
        self.graphs[key] = graph
        graph.replay()
        return graph.output

    def _warm_up(self, call: Callable[[], Tensors]) -> Tensors:
        """Makes the call plainly, on the stream that will capture it."""
        self._stream.wait_stream(torch.cuda.current_stream())
        try:
            with torch.cuda.stream(self._stream):
                return call()
        except torch.OutOfMemoryError as error:
            cause = ". ".join(str(error).split(". ")[:2]).rstrip(".")
            raise UsageError(
                f"An update does not fit in the GPU's memory ({cause}). "
                "Lower algo.batch_size or algo.hidden, or free the GPU of other work."
            ) from None
        finally:
            torch.cuda.current_stream().wait_stream(self._stream)

    def _capture(self, call: Callable[[], Tensors]) -> Graph | None:
        """Runs the call's Python code and none of its kernels. After a failure, the learner is as it was."""
        learner, shared = self.learner, torch.cuda.default_generators[torch.cuda.current_device()]
        own_state, shared_state = learner.generator.get_state(), shared.clone_state()
        self._captured.append(graph := torch.cuda.CUDAGraph())
        try:
            if torch.__version__ < FIRST_TORCH_THAT_FINDS_GENERATORS:
                graph.register_generator_state(learner.generator)
            # A capture that fails does not switch back to the earlier stream, so the outer context does.
            with (
                torch.cuda.stream(self._stream),
                torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"),
            ):
                return Graph(graph.replay, call())
        except RuntimeError as error:
            # Both generators are left in a mode in which they refuse to draw outside a graph.
            learner.generator = torch.Generator(learner.device)
            learner.generator.set_state(own_state)
            shared.graphsafe_set_state(shared_state)
            # The end of a spoilt capture raises an error of its own, which hides the cause.
            self._give_up(NOT_CAPTURABLE.format(error=str(error.__context__ or error).partition("\n")[0]))
            with suppress(ImportError):
                from paceline.learners.execution.torch_internals import end_abandoned_capture

                end_abandoned_capture(torch.cuda.current_device(), self._pool)
            return None

    def release(self) -> None:
        """Also destroys the graphs now, whatever still refers to them."""
        super().release()
        while self._captured:
            self._captured.pop().reset()
