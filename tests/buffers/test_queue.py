"""The rollout queue: order, lag and its bound."""

from paceline.buffers.queue import RolloutQueue
from tests.support.collecting import make_actor, scalar_task
from tests.support.toy_envs import Counting


def chunk(version, *bases):
    actor = make_actor([Counting(9, base=base) for base in bases], n_step=None)
    return actor.collect()[0]._replace(version=version)


def take(queue, version):
    rollout, lag = queue.sample(version)
    return rollout.observation["vector"][0, :, 0].tolist(), lag


def test_each_rollout_is_used_once_oldest_first_with_its_mean_lag():
    queue = RolloutQueue(scalar_task(), width=4, max_lag=9)
    queue.add(chunk(1, 10, 20, 30))
    assert queue.sample(1) is None
    queue.add(chunk(5, 40, 50, 60, 70, 80))
    assert take(queue, 5) == ([10, 20, 30, 40], 3)
    assert take(queue, 6) == ([50, 60, 70, 80], 1)
    assert queue.sample(7) is None
    assert queue.dropped == 0


def test_rollouts_beyond_the_bound_or_from_the_future_are_dropped_and_counted():
    queue = RolloutQueue(scalar_task(), width=1, max_lag=2)
    for version, base in [(2, 10), (6, 20), (3, 30)]:
        queue.add(chunk(version, base))
    assert take(queue, 5) == ([30], 2)
    assert queue.dropped == 8


def test_waiting_rollouts_survive_a_restore():
    queue, restored = RolloutQueue(scalar_task(), 2, 9), RolloutQueue(scalar_task(), 2, 9)
    queue.add(chunk(1, 10, 20, 30))
    queue.add(chunk(2, 40))
    queue.sample(2)
    restored.restore(queue.state())
    assert take(restored, 3) == ([30, 40], 1.5)
