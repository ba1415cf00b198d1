"""The sum tree against cumulative sums."""

import math

import numpy as np
import pytest

from paceline.buffers.tree import SumTree


def test_draws_at_zero_and_at_the_total_land_on_filled_slots():
    tree = SumTree(5)
    tree.set([1, 2, 3], [1, 2, 3])
    assert tree.find(np.array([0, 0.99, 1, 2.99, 3, 6, 6.0001])).tolist() == [1, 1, 2, 2, 3, 3, 3]


@pytest.mark.parametrize("capacity", [1, 7, 8, 9, 64, 65, 1000])
def test_find_equals_a_search_of_the_cumulative_sum(capacity):
    rng, tree = np.random.default_rng(0), SumTree(capacity)
    masses = rng.integers(0, 3, capacity).astype(float)
    masses[capacity // 2] = 1
    order = rng.permutation(capacity)
    tree.set(order, masses[order])
    draws = np.arange(0, masses.sum(), 0.5)
    assert tree.total == masses.sum()
    np.testing.assert_array_equal(tree.find(draws), np.searchsorted(masses.cumsum(), draws, side="right"))


def test_ten_million_updates_leave_no_drift():
    rng, tree = np.random.default_rng(0), SumTree(100)
    masses = 10 ** rng.uniform(-6, 12, 100_000)
    for _ in range(100):
        tree.set(rng.integers(100, size=len(masses)), masses)
    assert tree.total == pytest.approx(math.fsum(tree.masses), rel=1e-14)
    tree.set(np.arange(100), np.eye(100)[42] * 1e-6)
    assert tree.total == 1e-6
    assert tree.find(np.array([0, 1e-6])).tolist() == [42, 42]
