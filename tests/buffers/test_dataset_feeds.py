"""Priorities steer the draws from a dataset, for one learner or several, and outlast a resume."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest

from paceline.buffers.dataset_feeds import PrioritizedDatasetFeed, load_priorities, saved_priorities
from paceline.core.algorithm import ReplayNeeds
from paceline.core.data import Rows, Transitions
from paceline.core.task import Field, Task

TASK = Task({"vector": Field((1,), "float32")}, 4, True)
NEEDS = ReplayNeeds(1, priority_exponent=0.5, beta_start=0.5, beta_steps=100)
PRIORITIES = np.float32([1, 4, 9, 16])  # Their masses are 1, 2, 3 and 4.


def make_feed(draws=2000, seed=0, peers=None, reward=0.0):
    """Each of the dataset's four rows has its own index as its action."""
    ids, ones = np.arange(4), np.ones(4, np.float32)
    rows = Rows(ids[:, None], ids, reward * ones, ones, ids[:, None], ones)
    dataset = Transitions(rows, ids, {"vector": ones[:, None]})
    return PrioritizedDatasetFeed(TASK, dataset, draws, 2, seed, NEEDS, peers)


def train_once(feed, updates=0):
    feed.fetch()
    group = feed.next_group(updates, env_steps=0)
    feed.return_priorities(PRIORITIES[group.action])
    return group


def shares(group):
    return np.bincount(group.action.ravel()) / group.action.size


@pytest.mark.parametrize(("updates", "beta"), [(0, 0.5), (50, 0.75), (500, 1.0)])
def test_rows_are_drawn_by_their_mass_and_weighted_against_it(updates, beta):
    feed = make_feed()
    first, second = train_once(feed), train_once(feed, updates)
    np.testing.assert_allclose(shares(first), 0.25, atol=0.04)
    assert (first.weight == 1).all()
    np.testing.assert_allclose(shares(second), [0.1, 0.2, 0.3, 0.4], atol=0.04)
    np.testing.assert_allclose(second.weight, (second.action + 1.0) ** -beta, rtol=1e-6)


def test_a_priority_that_is_not_finite_is_ignored():
    feed = make_feed()
    feed.return_priorities(np.float32([np.nan, np.inf, 0, 7])[feed.draw(2, 0).action])
    assert feed.priorities.tolist() == [1, 1, 0, 7]


def test_saved_priorities_return_to_the_same_dataset_only():
    train_once(trained := make_feed())
    same, other = make_feed(), make_feed(reward=1.0)
    for feed in (same, other):
        load_priorities(feed, saved_priorities(trained))
    np.testing.assert_allclose(shares(train_once(same)), [0.1, 0.2, 0.3, 0.4], atol=0.04)
    assert other.priorities.tolist() == [1] * 4


class ThreadPeer:
    count = 2

    def __init__(self, rank, offers, barrier):
        self.rank, self._offers, self._barrier = rank, offers, barrier

    def minimum(self, values):
        self._offers[self.rank] = values
        self._barrier.wait()
        least = np.minimum(*self._offers)
        self._barrier.wait()
        return least


def test_several_learners_share_their_priorities_and_weigh_a_batch_as_one():
    offers, barrier = [None, None], Barrier(2, timeout=60)
    feeds = [make_feed(1, rank, ThreadPeer(rank, offers, barrier)) for rank in range(2)]
    with ThreadPoolExecutor(2) as pool:
        for _ in range(200):
            masses = np.sqrt(feeds[0].priorities)
            groups = list(pool.map(train_once, feeds))
            assert feeds[0].priorities.tolist() == feeds[1].priorities.tolist()
            drawn = masses[np.hstack([group.action for group in groups])]
            weights = np.hstack([group.weight for group in groups])
            np.testing.assert_allclose(weights, np.sqrt(drawn.min(1, keepdims=True) / drawn), rtol=1e-6)
    assert feeds[0].priorities.tolist() == PRIORITIES.tolist()
