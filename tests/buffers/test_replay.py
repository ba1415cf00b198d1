"""Priorities, eviction and saving in one shard."""

import numpy as np
import pytest

from paceline.buffers.growth import Growth
from paceline.buffers.replay import Replay
from tests.support.collecting import everything_in, listed, numbered, scalar_task


def shard(capacity, exponent=1.0, generation=0):
    return Replay(scalar_task(), capacity, exponent, seed=0, generation=generation)


def masses(replay):
    """By each stored transition's number."""
    sample = replay.sample(1000)
    rounded = (sample.probabilities * replay.mass).round(6)
    return dict(zip(sample.batch.reward.tolist(), rounded.tolist(), strict=True))


@pytest.mark.parametrize(("inserted", "expected"), [(4, [1, 1, 1, 1]), (2, [9, 9, 1, 1])])
def test_late_updates_to_overwritten_slots_are_dropped(inserted, expected):
    replay = shard(4)
    replay.add(numbered(range(4)))
    keys = replay.sample(4).keys
    replay.add(numbered(range(4, 4 + inserted)))
    replay.update_priorities(keys, np.full(4, 9.0))
    assert masses(replay) == dict(enumerate(expected, start=inserted))


def test_updates_meant_for_a_dead_shard_miss_its_replacement():
    dead, replacement = shard(3), shard(3, generation=1)
    dead.add(numbered(range(3)))
    replacement.add(numbered(range(3)))
    replacement.update_priorities(replacement.sample(3).keys, np.array([2.0, 2, 2]))
    replacement.update_priorities(dead.sample(3).keys, np.full(3, 9.0))
    assert masses(replacement) == {0: 2, 1: 2, 2: 2}


def test_only_filled_slots_are_drawn():
    replay = shard(5)
    replay.add(numbered([1, 2, 3]))
    assert masses(replay) == {1: 1, 2: 1, 3: 1}


def test_first_priorities_are_raised_to_the_exponent():
    replay = shard(8, exponent=0.5)
    replay.add(numbered(range(4), [4, 9, np.nan, np.inf]))
    assert masses(replay) == {0: 2, 1: 3, 2: 1, 3: 1}


def test_new_transitions_get_the_largest_mass_so_far_and_nan_updates_are_ignored():
    replay = shard(8, exponent=0.5)
    replay.add(numbered(range(3)))
    replay.update_priorities(np.arange(3), np.array([16, np.nan, np.inf]))
    replay.add(numbered([3]))
    assert masses(replay) == {0: 4, 1: 1, 2: 1, 3: 4}


def test_a_transition_with_no_error_can_be_drawn_again():
    replay = shard(2)
    replay.add(numbered(range(2), 0))
    assert replay.sample(2).probabilities.tolist() == [0.5, 0.5]


def test_an_exponent_of_zero_is_uniform():
    replay = shard(3, exponent=0)
    replay.add(numbered(range(3), [0, 5, 100]))
    assert masses(replay) == {0: 1, 1: 1, 2: 1}


def test_a_chunk_larger_than_the_shard_leaves_its_newest_transitions():
    replay = shard(3)
    replay.add(numbered(range(50), np.arange(50)))
    assert masses(replay) == {47: 47, 48: 48, 49: 49}


def test_a_restored_shard_goes_on_exactly_as_the_original():
    original, restored = shard(7), shard(7)
    original.add(numbered(range(10), np.arange(10)))
    original.update_priorities(np.array([5]), np.array([20.0]))
    original.sample(3)
    restored.restore(original.state())
    for start in (0, 5):
        restored.put_back(*original.read(start, start + 5))
    for replay in (original, restored):
        replay.add(numbered([10, 11]))
    assert listed(everything_in(restored)) == listed(everything_in(original))
    assert masses(restored) == {5: 20, 6: 6, 7: 7, 8: 8, 9: 9, 10: 20, 11: 20}


def test_adopted_transitions_keep_their_masses():
    source, target = shard(4, exponent=0.5), shard(9, exponent=0.5)
    source.add(numbered(range(2), [4, 9]))
    target.adopt(source.read(0, 2)[1], "old shard")
    assert masses(target) == {0: 2, 1: 3}


def test_with_slow_growth_the_oldest_make_way_once_there_are_enough():
    replay, sizes = Replay(scalar_task(), 12, 1.0, seed=0, growth=Growth(0.25, min_size=9)), []
    for start in range(0, 32, 4):
        replay.add(numbered(range(start, start + 4)))
        sizes.append(replay.size)
        assert masses(replay) == dict.fromkeys(range(start + 4 - replay.size, start + 4), 1)
    assert sizes == [4, 8, 9, 10, 11, 12, 12, 12]


@pytest.mark.parametrize("growth", [Growth(1.0, 0), Growth(0.25, 5)])
def test_uniform_replay_draws_exactly_what_a_tree_of_equal_masses_draws(growth):
    even, tree = (Replay(scalar_task(), 23, exponent, seed=0, growth=growth) for exponent in (0.0, 1.0))
    for first in range(0, 140, 7):
        for replay in (even, tree):
            replay.add(numbered(range(first, first + 7)))
        ours, theirs = even.sample(50), tree.sample(50)
        assert ours.keys.tolist() == theirs.keys.tolist()
        assert ours.probabilities.tolist() == theirs.probabilities.tolist()
