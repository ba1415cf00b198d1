"""Captures a learner's calls as CUDA graphs that share one pool of memory."""

from collections.abc import Callable
from contextlib import suppress

import torch

from paceline.core.errors import UsageError
from paceline.learners.common.learner import TorchLearner
from paceline.learners.common.tensors import Tensors

FIRST_TORCH_THAT_FINDS_GENERATORS = "2.14"  # See pytorch/pytorch#176753.


class NotCaptured(Exception):
    """A call could not be captured. None of its kernels has run, and the learner is as it was."""


class CudaGraphs:
    """The graphs of one learner.

    They can share memory because they never run at once, and each one's results are copied before the next.
    """

    def __init__(self, learner: TorchLearner) -> None:
        self._learner = learner
        self._stream = torch.cuda.Stream()
        self._pool = torch.cuda.graph_pool_handle()
        self._graphs: list[torch.cuda.CUDAGraph] = []

    def warm_up(self, call: Callable[[], Tensors]) -> Tensors:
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

    def capture(self, call: Callable[[], Tensors]) -> tuple[Callable[[], None], Tensors]:
        """Runs the call's Python code and none of its kernels. Returns its replay, and where that writes."""
        learner, shared = self._learner, torch.cuda.default_generators[torch.cuda.current_device()]
        updates, own_state, shared_state = (
            learner.updates,
            learner.generator.get_state(),
            shared.clone_state(),
        )
        graph = torch.cuda.CUDAGraph()
        try:
            if torch.__version__ < FIRST_TORCH_THAT_FINDS_GENERATORS:
                graph.register_generator_state(learner.generator)
            # A capture that fails does not switch back to the earlier stream, so the outer context does.
            with (
                torch.cuda.stream(self._stream),
                torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"),
            ):
                output = call()
        except RuntimeError as error:
            # Both generators are left in a mode in which they refuse to draw outside a graph.
            learner.updates, learner.generator = updates, torch.Generator(learner.device)
            learner.generator.set_state(own_state)
            shared.graphsafe_set_state(shared_state)
            self._abandon(graph)
            # The end of a spoilt capture raises an error of its own, which hides the cause.
            raise NotCaptured(str(error.__context__ or error).partition("\n")[0]) from None
        self._graphs.append(graph)
        return graph.replay, output

    def release(self) -> None:
        """Destroys the graphs now, whatever still refers to them. Nothing may be captured afterwards."""
        while self._graphs:
            self._graphs.pop().reset()

    def _abandon(self, graph: torch.cuda.CUDAGraph) -> None:
        graph.reset()
        with suppress(ImportError):
            from paceline.learners.execution.torch_internals import end_abandoned_capture

            end_abandoned_capture(torch.cuda.current_device(), self._pool)
