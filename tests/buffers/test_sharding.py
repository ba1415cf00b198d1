"""Several shards must behave as one big buffer."""

import numpy as np
import pytest
from scipy.stats import chisquare

from paceline.buffers.replay import Replay
from paceline.buffers.sharding import ShardedSampler, serve
from tests.support.collecting import numbered, scalar_task

PRIORITIES = np.array([30, 10, 1, 2, 3, 1, 2, 3, 1, 8.0])
OWNED = [np.arange(0, 2), np.arange(2, 9), np.arange(9, 10)]


class Cluster:
    def __init__(self, priorities=PRIORITIES):
        self.shards = [Replay(scalar_task(), 16, 1.0, seed) for seed in range(3)]
        for shard, numbers in zip(self.shards, OWNED, strict=True):
            shard.add(numbered(numbers, priorities[numbers]))
        self.sampler = ShardedSampler(3, 32, seed=0)
        self.draw(0)

    def draw(self, batches, beta=1.0, dead=None):
        requests = self.sampler.requests(batches)
        replies = [None if i == dead else serve(self.shards[i], r) for i, r in enumerate(requests)]
        self.sampler.note_masses(replies)
        return self.sampler.merge(requests, replies, beta)


def assert_drawn_in_proportion(group, masses, beta=1.0):
    """Frequencies follow `masses`, and weights are (N P)^-β over their batch's largest."""
    drawn, chance = group.reward.astype(int), masses / masses.sum()
    counts = np.bincount(drawn.ravel(), minlength=len(masses))
    assert not counts[chance == 0].any()
    assert chisquare(counts[chance > 0], drawn.size * chance[chance > 0]).pvalue > 0.01
    weights = (len(masses) * chance[drawn]) ** -beta
    np.testing.assert_allclose(group.weight, weights / weights.max(1, keepdims=True), rtol=1e-5)
    np.testing.assert_array_equal(group.next_observation["vector"][..., 0], drawn + 1)


@pytest.mark.parametrize("beta", [0, 0.4, 1])
def test_unequal_shards_match_one_big_buffer(beta):
    group = Cluster().draw(500, beta)
    assert group.reward.shape == (500, 32)
    assert_drawn_in_proportion(group, PRIORITIES, beta)


def test_each_batch_of_a_group_is_a_fair_sample():
    from_first_shard = (Cluster().draw(200).reward < 2).sum(1)
    share = 40 / 61
    assert from_first_shard.var() == pytest.approx(32 * share * (1 - share), rel=0.3)


def test_with_stale_masses_the_weights_follow_the_chances_really_used():
    cluster, fresh = Cluster(), PRIORITIES.copy()
    cluster.shards[0].update_priorities(np.arange(2), np.array([1.0, 3.0]))
    fresh[:2] = [1, 3]
    stale = fresh.copy()
    stale[:2] = [10, 30]  # the shard's old mass of 40, split 1 to 3
    assert_drawn_in_proportion(cluster.draw(500), stale)
    assert_drawn_in_proportion(cluster.draw(500), fresh)


def test_a_dead_shard_shortens_one_group_and_is_then_left_out():
    cluster, surviving = Cluster(), np.where(np.arange(10) < 2, 0, PRIORITIES)
    short, whole = cluster.draw(500, dead=0), cluster.draw(500, dead=0)
    assert len(short.reward) == pytest.approx(500 * 21 / 61, rel=0.1)
    assert len(whole.reward) == 500
    assert_drawn_in_proportion(short, surviving)
    assert_drawn_in_proportion(whole, surviving)


def test_too_few_draws_for_one_batch_give_no_group():
    assert Cluster().draw(1, dead=0) is None


def test_one_item_with_nearly_all_the_priority_gives_finite_weights():
    priorities = np.array([8991.0, *[1] * 9])
    group = Cluster(priorities).draw(2000)
    assert_drawn_in_proportion(group, priorities)
    assert group.weight.min() == pytest.approx(1 / 8991)


def test_priorities_return_to_the_transitions_they_were_computed_for():
    cluster = Cluster()
    cluster.sampler.update_priorities(cluster.draw(50).reward + 1)
    cluster.draw(0)
    assert_drawn_in_proportion(cluster.draw(500), np.arange(1.0, 11))


def test_the_largest_mass_reaches_every_shard():
    cluster = Cluster()
    cluster.shards[0].update_priorities(np.array([0]), np.array([70.0]))
    cluster.draw(0), cluster.draw(0)
    cluster.shards[2].add(numbered([10]))
    assert cluster.shards[2].mass == 8 + 70
