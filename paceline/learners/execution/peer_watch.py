"""Aborts the learners' NCCL calls when one learner is lost.

Those calls would wait for ever: NCCL does not notice a dead peer, and inside a CUDA graph torch cannot time
them out. Gloo does notice, so each learner has a thread that meets the others through it.
"""

import threading
from contextlib import suppress
from datetime import timedelta

import torch
from torch import distributed

BEAT_SECONDS = 0.2
# A dead process shows at once, and a lost node only by its silence. Ray takes as long to notice one.
LONGEST_SILENCE = timedelta(seconds=15)


class PeerWatch:
    """Watches the default process group. Every learner must make one at the same point."""

    def __init__(self, timeout: timedelta) -> None:
        """Waits up to `timeout` for the other learners' watches."""
        watched, beats = distributed.group.WORLD, distributed.new_group(backend="gloo", timeout=timeout)
        self._silence = min(timeout, LONGEST_SILENCE)
        self._ending = threading.Event()
        self._once = threading.Lock()
        # Only these threads hold the groups, because a group's sockets stay open while anything refers to it.
        self._aborting = threading.Thread(target=self._abort, args=[watched], name="NCCL abort", daemon=True)
        self._beating = threading.Thread(target=self._beat, args=[beats], name="peer watch", daemon=True)
        self._beating.start()

    @property
    def aborted(self) -> bool:
        """Whether the results of NCCL's calls can have been spoilt."""
        return self._ending.is_set()

    def abort(self) -> None:
        """Makes NCCL's kernels give up, without waiting for that. Any thread may call this, and often."""
        self._ending.set()
        if self._once.acquire(blocking=False):
            self._aborting.start()

    def close(self) -> None:
        """Aborts the group even if no learner is known to be lost, as an orderly end would wait for all."""
        self.abort()
        self._beating.join()
        self._aborting.join()

    def _beat(self, beats: distributed.ProcessGroup) -> None:
        healthy = torch.ones(1)
        with suppress(RuntimeError):
            while healthy:
                # A learner that is leaving says so in one last beat, and none is then left waiting for it.
                healthy.fill_(not self._ending.wait(BEAT_SECONDS))
                options = distributed.AllreduceOptions()
                options.reduceOp = distributed.ReduceOp(distributed.ReduceOp.MIN)
                options.timeout = self._silence
                beats.allreduce([healthy], options).wait()
        self.abort()

    def _abort(self, watched: distributed.ProcessGroup) -> None:
        """NCCL stops its kernels at once, but returns only when no CUDA graph holds them any more."""
        with suppress(RuntimeError):
            watched.abort()
