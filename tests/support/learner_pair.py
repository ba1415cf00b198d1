"""Two processes that form a real process group of `torch.distributed`, and run functions side by side."""

import math
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from unittest import mock

import numpy as np
import torch

from paceline.core.data import Rollout, map_arrays
from paceline.core.errors import PeerLost
from paceline.core.seeding import Seeds
from paceline.learners.execution import process_group, trainer
from paceline.platform.runtimes.inline import DirectLink
from paceline.platform.runtimes.shard import Shard
from tests.support.collecting import numbered

PEERS = None


def _join(store, rank):
    global PEERS
    torch.set_num_threads(1)
    PEERS = process_group.ProcessGroup(store, "127.0.0.1", rank, 2, "cpu", 60)


def _call(function, *arguments):
    return function(PEERS, *arguments)


@contextmanager
def learner_pair():
    """Yields a function that calls `function(peers, *arguments)` in both, and returns the two results."""
    store, context = process_group.open_store("127.0.0.1"), multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        pools = [
            stack.enter_context(ProcessPoolExecutor(1, context, _join, (("127.0.0.1", store.port), rank)))
            for rank in range(2)
        ]
        yield lambda *call: [answer.result() for answer in [pool.submit(_call, *call) for pool in pools]]


def share_of(group, peers):
    """Returns every other row of each batch."""
    axis = 2 if isinstance(group, Rollout) else 1
    return map_arrays(lambda array: array.take(range(peers.rank, array.shape[axis], 2), axis), group)


def train_on_shares(peers, config, task, groups, graph):
    """Returns the learner's tensors, its priorities, its warnings and the sizes of what it all-reduced."""
    runner = trainer.Trainer(config.make_learner(task, 0, "cpu"), "cpu", graph=graph)
    runner.share_updates_with(peers)
    with mock.patch.object(torch.distributed, "all_reduce", wraps=torch.distributed.all_reduce) as spy:
        priorities = [runner.train(share_of(group, peers), 100 * i) for i, group in enumerate(groups)]
    sizes = [call.args[0].numel() for call in spy.call_args_list]
    return runner.learner.state()["tensors"], priorities, runner.report(0).warnings, sizes


def train_as_planned(peers, factory, groups):
    runner = factory.make_trainer()
    runner.share_updates_with(peers)
    priorities = [runner.train(share_of(group, peers), 0) for group in groups]
    return runner.learner.state()["tensors"], priorities


def train_after_drifting(peers, config, task, group):
    """Returns the weights at the start and after each of two groups. The second learner's are nudged."""
    runner = trainer.Trainer(config.make_learner(task, peers.rank, "cpu"), "cpu")
    runner.share_updates_with(peers)
    weights = [runner.learner.optimizer.flat.clone()]
    runner.learner.optimizer.flat += 1e-3 * peers.rank
    with mock.patch.object(trainer, "GROUPS_BETWEEN_ALIGNMENTS", 2):
        for _ in range(2):
            runner.train(share_of(group, peers), 0)
            weights.append(runner.learner.optimizer.flat.clone())
    return [tensor.numpy() for tensor in weights]


def draw_from_replay(peers, path, priorities, absent):
    """Each learner has a shard of its own here, in which transition i pays i. Rank `absent`'s is empty."""
    shard = Shard()
    shard.setup(path.shards.settings(0, 0, Seeds(peers.rank, 0), math.inf))
    if peers.rank != absent:
        shard.add(numbered(range(2), priorities[peers.rank]))
    feed = path.make_feed(DirectLink([shard]), peers.rank, peers)
    feed.fetch()
    if (group := feed.next_group(0, 0)) is not None:
        feed.return_priorities(np.full(group.reward.shape, 9.0 + peers.rank))
    return group, feed.next_group(0, 0), feed.take_usage().consumed, shard._replay.masses()


def draw_with_a_late_reply(peers, path):
    """The first learner's group is twice as long as usual."""
    shard, link = Shard(), DirectLink([])
    shard.setup(path.shards.settings(0, 0, Seeds(0, 0), math.inf))
    shard.add(numbered(range(2), [1, 1]))
    link.draw = lambda sampler, batches: DirectLink([shard]).draw(sampler, batches * (2 - peers.rank))
    feed = path.make_feed(link, 0, peers)
    feed.fetch()
    return feed.next_group(0, 0).reward.shape


def join_again_after_a_failure(peers, stores):
    """The first learner waits in vain at one store, and then both meet at another."""
    global PEERS
    peers.close()
    failed = False
    try:
        if peers.rank == 0:
            process_group.ProcessGroup(stores[0], "127.0.0.1", 0, 2, "cpu", 0.5)
    except PeerLost:
        failed = True
    PEERS = process_group.ProcessGroup(stores[1], "127.0.0.1", peers.rank, 2, "cpu", 60)
    return failed, PEERS.average(torch.tensor(2.0 * peers.rank)).item()


def draw_from_queue(peers, path, chunks):
    feed = path.make_feed(None, 0, peers)
    for chunk in chunks if peers.rank == 0 else []:
        feed.local_stores[0].add(chunk)
    feed.fetch()
    return list(iter(lambda: feed.next_group(0, 0), None))
