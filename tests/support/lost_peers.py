"""Two learners, of which the second is lost in the middle of a group of updates.

On the CPU, gloo carries the gradients and is made to behave as NCCL does: a call whose peer is lost waits
until the group is aborted, and then returns arbitrary numbers without an error.
"""

import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from datetime import timedelta
from unittest import mock

import psutil
import torch
from torch import distributed

from paceline.core.errors import PeerLost
from paceline.learners.execution import peer_watch, process_group
from tests.support.learner_pair import share_of
from tests.support.learning import CONTINUOUS, Case, random_batch, td3

CASE = Case(td3, CONTINUOUS, random_batch)


def lose_the_second_learner(device, loss=signal.SIGKILL):
    """Returns what `_learn` does for the first. On "cuda" they use NCCL, with one GPU each."""
    stores, context = (
        [process_group.open_store("127.0.0.1") for _ in range(2)],
        multiprocessing.get_context("spawn"),
    )
    addresses = [("127.0.0.1", store.port) for store in stores]
    second = context.Process(target=_learn, args=(addresses, 1, device, loss))
    with ProcessPoolExecutor(1, context) as pool:
        second.start()
        first = psutil.Process(pool.submit(os.getpid).result())
        try:
            return pool.submit(_learn, addresses, 0, device, loss).result(90)
        finally:
            first.kill()
            second.kill()


def _learn(stores, rank, device, loss):
    """Returns the state before and after the broken group, its seconds, and a mean in a new group."""
    torch.set_num_threads(1)
    peer_watch.LONGEST_SILENCE = timedelta(seconds=60 if loss == signal.SIGKILL else 4)
    if device == "cuda":
        os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0,1").split(",")[rank]
    else:
        _imitate_nccl()
    peers = process_group.ProcessGroup(stores[0], "127.0.0.1", rank, 2, "cuda", 60)
    trainer = CASE.trainer(device=device, graph=device == "cuda")
    trainer.share_updates_with(peers)
    group = share_of(CASE.group(*range(6)), peers)
    with peers.all_or_nothing(trainer.learner):
        trainer.train(group, 0)
    before, update, started = _state(trainer), trainer.executor.call, time.monotonic()

    def update_until_lost(*call):
        if rank == 1 and trainer.learner.updates == 9:
            os.kill(os.getpid(), loss)
        return update(*call)

    with (
        suppress(PeerLost),
        mock.patch.object(trainer.executor, "call", update_until_lost),
        peers.all_or_nothing(trainer.learner),
    ):
        trainer.train(group, 0)
    trainer.release_graphs()
    peers.close()
    seconds = time.monotonic() - started
    alone = process_group.ProcessGroup(stores[1], "127.0.0.1", 0, 1, "cuda", 60)
    return before, _state(trainer), seconds, alone.average(torch.tensor(7.0, device=device)).item()


def _state(trainer):
    state = trainer.learner.state()
    return state | {"tensors": {name: array.copy() for name, array in state["tensors"].items()}}


def _imitate_nccl():
    aborted, initialise, groups = threading.Event(), distributed.init_process_group, []

    def begin(backend, **options):
        assert (backend, os.environ["TORCH_NCCL_ASYNC_ERROR_HANDLING"]) == ("cpu:gloo,cuda:nccl", "0")
        aborted.clear()
        initialise("gloo", **options)
        groups.append(distributed.group.WORLD)  # Gloo cannot abort a call, and its end would wait for one.

    def average(peers, tensor):
        total = tensor.clone()
        work = None if aborted.is_set() else distributed.all_reduce(total, async_op=True)
        while not aborted.wait(0.001):
            with suppress(RuntimeError):
                if work.is_completed() and work.wait():
                    return tensor.copy_(total / peers.count)
        return tensor.fill_(123)

    distributed.init_process_group, process_group.ProcessGroup.average = begin, average
    distributed.ProcessGroup.abort = lambda _: aborted.set()
    torch.cuda.synchronize = lambda: None
