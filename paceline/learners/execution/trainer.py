"""Runs a learner over groups of batches. This is the only place where its results come back to the host."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from paceline.core.data import Rollout, State, Weights
from paceline.core.errors import RunError, UsageError
from paceline.core.limits import weighed
from paceline.core.protocols import Feed
from paceline.core.reports import Notice, Trained
from paceline.learners.common.encoders import Encoder
from paceline.learners.common.learner import TorchLearner
from paceline.learners.common.peers import Peers
from paceline.learners.common.tensors import ArrayBatch
from paceline.learners.execution.batch_upload import BatchUploader
from paceline.learners.execution.compiling.timing import CompileTiming
from paceline.learners.execution.cuda_graphs import CudaGraphExecutor
from paceline.learners.execution.plain import PRIORITIES, Executor

MAX_SKIPPED_IN_A_ROW = 100
# Learners on unlike processors round differently, and a user's batch normalisation sees only its own share.
GROUPS_BETWEEN_ALIGNMENTS = 64
NOT_RECORDABLE = (
    "updates cannot be recorded with torch {version}, so they run plainly, which is slower ({error}). "
    "Install an earlier torch, or set learner.graph=false"
)


def choose_device(setting: str) -> str:
    if setting == "cuda" and not torch.cuda.is_available():
        require_gpu("learner.device=cuda needs 1 GPU")
    return "cuda" if setting != "cpu" and torch.cuda.is_available() else "cpu"


def require_gpu(need: str) -> None:
    """Stops with torch's own reason unless it can compute on a GPU. `need` begins the message."""
    try:
        torch.ones(1, device="cuda").add_(1).item()  # A GPU that torch lists may still lack its kernels.
    except (AssertionError, RuntimeError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise UsageError(
            f"{need}, and torch finds 0 that it can use on the learner's machine: {cause}. "
            "Install a CUDA build of torch that suits the GPU and its driver, or set learner.device=cpu."
        ) from None


def _choose_executor(learner: TorchLearner, graph: bool, compiling: CompileTiming | None) -> Executor:
    executor = (CudaGraphExecutor if graph and learner.device.type == "cuda" else Executor)(learner)
    try:  # Recording and tracing rely on private names, which a later torch may lack.
        if graph and learner.device.type != "cuda":
            from paceline.learners.execution.recorded import RecordedExecutor

            executor = RecordedExecutor(learner)
        if compiling:
            from paceline.learners.execution.compiled import CompiledExecutor

            executor = CompiledExecutor(executor, compiling)
    except ImportError as error:
        executor.warnings["recording"] = NOT_RECORDABLE.format(version=torch.__version__, error=error)
    return executor


class Trainer:
    """Moves batches to a learner's device, has an executor train on them, and counts and reports that."""

    def __init__(
        self,
        learner: object,
        device: str,
        *,
        graph: bool = False,
        compiling: CompileTiming | None = None,
        bf16: bool = False,
        offline: bool = False,
    ) -> None:
        """An `offline` run's schedules count its updates."""
        if not isinstance(learner, TorchLearner):
            raise UsageError(f"make_learner must return a kit.TorchLearner, not a {type(learner).__name__}.")
        self._offline = offline
        self.reward_weights: Sequence[float] = ()
        """With `algo.limits`, the weights of the reward and of each cost in what the learner is paid."""
        self.learner, self.device = learner, device
        self.executor = _choose_executor(learner, graph, compiling)
        self._uploader = BatchUploader(device)
        for module in learner.modules():
            if isinstance(module, Encoder):
                module.bf16 = bf16
        self._results: dict[str, list[Tensor]] = defaultdict(list)
        self._rates: dict[str, float] = {}
        self._reported = learner.updates
        self._skipped_in_a_row = self._groups = 0
        self._work: Iterator[None] | None = None
        self._seconds_per_update = math.inf

    @property
    def mid_group(self) -> bool:
        """Whether `train_from` has run out of time, and has batches left for its next call."""
        return self._work is not None

    def share_updates_with(self, peers: Peers) -> None:
        """Call this before the first update, with the same state on every learner."""
        self.learner.share_updates_with(peers)
        self._align()  # A user's layers may have drawn their first weights from an unseeded generator.

    def release_graphs(self) -> None:
        """Also ends any compiler. NCCL cannot close a process group while a graph holds its kernels."""
        self.executor.release()

    def announce_device(self) -> Notice:
        name = f"the GPU ({torch.cuda.get_device_name()})" if self.device == "cuda" else "the CPU"
        return Notice(f"The learner runs on {name}.", device=self.device)

    def train(self, arrays: ArrayBatch, env_steps: int) -> np.ndarray | None:
        """Makes one update for each batch of a group [K, ...]. Returns their priorities [K, B], if any."""
        list(self._update_each(arrays, env_steps))
        return self._take_priorities(arrays)

    def _update_each(self, arrays: ArrayBatch, env_steps: int) -> Iterator[None]:
        """Trains on a group, and yields between one update and the next."""
        if self.reward_weights:  # Replay keeps costs apart, so its oldest steps get today's multipliers too.
            arrays = arrays._replace(reward=weighed(arrays.reward, self.reward_weights))
        learner, (share, batches) = self.learner, self._uploader.upload(arrays)
        # Every learner keeps its statistics from the data of all.
        group = learner.without_history(learner.peers.gather(share, 2 if isinstance(share, Rollout) else 1))
        end = learner.updates + len(share.reward)
        self._rates = learner.follow_schedules(env_steps)
        if (pool := learner.opponent_pool) and pool.is_due(learner.updates):
            pool.add(learner.acting_arrays())
        learner.prepare(group, env_steps)
        for results in self.executor.run(batches, env_steps):
            if results is not None:
                learner.updates += 1
                for name, value in results.items():
                    self._results[name].append(value)
            if learner.updates < end:
                yield
        learner.after_group(group)
        self._groups += 1
        if learner.peers.count > 1 and self._groups % GROUPS_BETWEEN_ALIGNMENTS == 0:
            self._align()

    def _take_priorities(self, group: ArrayBatch) -> Any:
        """Returns them in the kind of array that the group came in, so that tensors stay on the device."""
        if not (priorities := self._results.pop(PRIORITIES, None)):
            return None
        stacked = torch.stack(priorities)
        return stacked if isinstance(group.reward, Tensor) else stacked.cpu().numpy()

    def _align(self) -> None:
        for tensor in self.learner.state_dict().values():
            self.learner.peers.copy_from_first(tensor)

    def report(self, started: float) -> Trained:
        """Reports the updates since the last call, with each metric's mean. The work began at `started`."""
        updates = self.learner.updates - self._reported
        skipped = min(updates, self.learner.take_skipped())  # An update may take many optimiser steps.
        self._reported = self.learner.updates
        self._skipped_in_a_row = self._skipped_in_a_row + skipped if skipped == updates else 0
        if self._skipped_in_a_row >= MAX_SKIPPED_IN_A_ROW:
            raise RunError(
                f"The learner's gradient was NaN or infinite for {self._skipped_in_a_row} updates in a row. "
                "Lower algo.lr, and leave algo.normalize_observations and algo.normalize_rewards on."
            )
        names = [name for name in self._results if name != PRIORITIES]
        metrics = {name: float(torch.stack(self._results.pop(name)).nanmean()) for name in names}
        if updates:
            metrics |= self._rates | ({"compiled": 1.0} if self.executor.compiled else {})
        report = Trained(self._reported, updates, metrics, skipped, warnings=dict(self.executor.warnings))
        self.executor.warnings.clear()
        report.busy_seconds = time.monotonic() - started
        return report

    def train_from(self, feed: Feed, env_steps: int, seconds: float = math.inf) -> Trained:
        """Trains on what the feed has for one call. Waiting for it does not count as busy time.

        After about `seconds` it returns between two updates, and the next call goes on from there.
        """
        if self._work is None:
            feed.fetch()
        work, self._work = self._work or self._drain(feed, env_steps), None
        started, time_is_up = time.monotonic(), self._timer(seconds)
        if any(time_is_up(done) for done, _ in enumerate(work, 1)):
            self._work = work
        report = self.report(started)
        if report.updates:
            self._seconds_per_update = report.busy_seconds / report.updates
        if not self.mid_group:
            report.consumed, report.dropped, lag = feed.take_usage()
            if lag is not None:
                report.metrics["policy_lag"] = lag
        return report

    def _drain(self, feed: Feed, env_steps: int) -> Iterator[None]:
        group = feed.next_group(self.learner.updates, env_steps)
        while group is not None:
            yield from self._update_each(group, self._step(env_steps))
            if (priorities := self._take_priorities(group)) is not None:
                feed.return_priorities(priorities)
            if (group := feed.next_group(self.learner.updates, env_steps)) is not None:
                yield

    def _timer(self, seconds: float) -> Callable[[int], bool]:
        """Returns a function that is given the number of updates so far, and says whether to stop."""
        if self.learner.peers.count == 1 or math.isinf(seconds):
            deadline = time.monotonic() + seconds
            return lambda _: time.monotonic() >= deadline
        # Several learners must stop at the same update, so they agree on a number by their latest pace.
        (most,) = self.learner.peers.minimum(np.array([seconds / self._seconds_per_update]))
        return lambda done: done >= most

    def weights(self, env_steps: int) -> Weights:
        learner, pool = self.learner, self.learner.opponent_pool
        arrays = learner.acting_arrays() | (pool.arrays() if pool else {})
        return Weights(arrays, learner.updates, self._step(env_steps))

    def _step(self, env_steps: int) -> int:
        return self.learner.updates if self._offline else env_steps

    def restore(self, state: State) -> None:
        self.learner.restore(state)
        self._reported = self.learner.updates
