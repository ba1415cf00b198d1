"""Stands in for CUDA graphs on the CPU, with the bookkeeping of torch's allocator and generators.

A capture is a recording whose effects are undone. What a failed one leaves behind follows `CUDAGraph.cpp` and
`CUDACachingAllocator.cpp` of the chosen version of torch.
"""

from collections import Counter
from contextlib import contextmanager, nullcontext
from itertools import count
from types import SimpleNamespace
from unittest import mock

import torch
from torch.torch_version import TorchVersion

from paceline.learners.execution import cuda_graphs
from paceline.learners.execution.compiled import CompiledExecutor
from paceline.learners.execution.recording import Recording
from paceline.learners.execution.rollback import Rollback


class FakeGraph:
    def __init__(self, cuda):
        self._cuda = cuda
        self.pool = self.kernels = None
        self.generators = []
        if cuda.version < "2.14":
            self.register_generator_state = self.generators.append

    def replay(self):
        self.kernels()

    def reset(self):
        if self.pool and (self.kernels or self._cuda.version >= "2.14"):
            self._cuda.release_pool(0, self.pool)
        self.pool = self.kernels = None


class FakeDefaultGenerator:
    capturing = False

    def clone_state(self):
        return SimpleNamespace(capturing=False)

    def graphsafe_set_state(self, state):
        self.capturing = state.capturing


class FakeCuda:
    def __init__(self, monkeypatch, version="2.11.0"):
        self.version = TorchVersion(version)
        self.captures_underway, self.pool_users, self.captured_at = set(), Counter(), []
        self.default_generator, self._learner, pools = FakeDefaultGenerator(), None, count(1)
        self._own_pool = lambda: (next(pools), 0)
        stand_ins = {
            "Stream": mock.Mock(),
            "current_stream": mock.Mock(),
            "stream": lambda _: nullcontext(),
            "current_device": lambda: 0,
            "default_generators": [self.default_generator],
            "graph_pool_handle": lambda: (0, next(pools)),
            "CUDAGraph": lambda: FakeGraph(self),
            "graph": self._capture,
        }
        for name, stand_in in stand_ins.items():
            monkeypatch.setattr(torch.cuda, name, stand_in)
        monkeypatch.setattr(torch, "__version__", self.version)
        monkeypatch.setattr(torch._C, "_cuda_endAllocateToPool", self._end_capture, raising=False)
        monkeypatch.setattr(torch._C, "_cuda_releasePool", self.release_pool, raising=False)
        monkeypatch.setattr(cuda_graphs, "UPDATES_AHEAD", 3000)

    def adopt(self, trainer, compiling=None):
        """Makes a trainer on the CPU, which has `graph=True`, go the way of one on a GPU."""
        self._learner, graphs = trainer.learner, cuda_graphs.CudaGraphExecutor(trainer.learner)
        trainer.executor = CompiledExecutor(graphs, compiling) if compiling else graphs
        return trainer

    def release_pool(self, device, pool):
        self.pool_users[pool] -= 1
        assert self.pool_users[pool] >= 0, "torch would end the process"

    def _end_capture(self, device, pool):
        if pool not in self.captures_underway:
            raise RuntimeError("endAllocatePool: not currently recording to mempool_id")
        self.captures_underway.remove(pool)

    @contextmanager
    def _capture(self, graph, pool=None, stream=None, capture_error_mode="global"):
        learner, graph.pool = self._learner, pool or self._own_pool()
        assert self.version >= "2.14" or graph.generators == [learner.generator]
        self.captures_underway.add(graph.pool)
        self.pool_users[graph.pool] += 1
        self.captured_at.append(learner.updates)
        self.default_generator.capturing, rollback = True, Rollback(learner)
        with Recording() as recording:
            yield
        rollback.apply()
        if recording.replayable or self.version >= "2.13":
            self._end_capture(0, graph.pool)
        if not recording.replayable:
            learner.noise(3)  # Nothing may rely on what a failed capture left in the generator.
            try:
                raise RuntimeError("operation not permitted when stream is capturing\nCUDA kernel errors")
            finally:
                raise RuntimeError("operation failed due to a previous error during capture")
        self.default_generator.capturing, graph.kernels = False, recording.finish()
