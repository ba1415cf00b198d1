"""The executor that replays recordings of an update's kernels on the CPU."""

from collections.abc import Callable, Hashable

import torch
from torch import Tensor

from paceline.learners.common.tensors import Tensors
from paceline.learners.execution.products import fast_products
from paceline.learners.execution.recording import Recording
from paceline.learners.execution.replayed import Graph, ReplayingExecutor
from paceline.learners.execution.rollback import Rollback, tensors_of

# These replays are checked, and not only the first, as a value baked into a recording may be right at first.
CHECKED_REPLAYS = {1, 2, *(4**power for power in range(1, 16))}
NOT_REPLAYABLE = (
    "a recorded update differed from the plain one, so updates now run plainly, which is slower. "
    "Keep the update to tensor operations, with no `.tolist()`, `.numpy()` or `torch.tensor`, "
    "or set learner.graph=false"
)


class RecordedExecutor(ReplayingExecutor):
    """Records each call the first time, and now and then checks a replay against the plain call."""

    def _capture_or_replay(self, key: Hashable, call: Callable[[], Tensors]) -> Tensors:
        if (graph := self.graphs.get(key)) is None:
            with fast_products(), Recording() as recording:
                output = call()
            self.graphs[key] = Graph(recording.finish(), output) if recording.replayable else None
            return output
        if self.calls[key] - 1 in CHECKED_REPLAYS:
            return self._check(graph, call)
        graph.replay()
        return graph.output

    def _check(self, graph: Graph, call: Callable[[], Tensors]) -> Tensors:
        """Makes the call both ways, as a recording misses what Python does. The plain way's effects stay."""
        tensors, rollback = tensors_of(self.learner), Rollback(self.learner)
        with torch.random.fork_rng(devices=[]):
            graph.replay()
        replayed = [tensor.clone() for tensor in (*graph.output.values(), *tensors)]
        rollback.apply()
        with fast_products():
            output = call()
        expected = [*output.values(), *tensors_of(self.learner)]
        same = len(replayed) == len(expected) and all(map(_identical, replayed, expected))
        # Learners that went different ways would no longer make the same calls to each other.
        if not self.learner.peers.agree(same):
            self._give_up(NOT_REPLAYABLE)
        return output


def _identical(first: Tensor, second: Tensor) -> bool:
    return first.shape == second.shape and bool(((first == second) | (first.isnan() & second.isnan())).all())
