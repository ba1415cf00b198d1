"""The controller of a limit's multiplier, on plants whose right multiplier is known."""

import math
from dataclasses import asdict
from itertools import pairwise

import numpy as np
import pytest

from paceline.core.reports import Episode
from paceline.platform.training.criterion import Criterion, Standing
from paceline.platform.training.multipliers import Multiplier, reward_weights


def steered(plant, budget, ticks=300, lag=5, reward_unit=1.0, cost_unit=1.0, episodes=10):
    """Returns each λ and cost. `plant` gives the cost for a λ, which it follows over `lag` ticks."""
    multiplier, felt, values, costs = Multiplier(), 0.0, [], []
    multiplier.note([0, 10 * reward_unit], [0, 10 * cost_unit])
    for _ in range(ticks):
        costs.append(plant(felt))
        multiplier.steer(costs[-1] * cost_unit, episodes, budget * cost_unit)
        values.append(multiplier.value * cost_unit / reward_unit)
        felt += (values[-1] - felt) / lag
    return np.array(values), np.array(costs)


@pytest.mark.parametrize("right", [0.03, 1, 30])
@pytest.mark.parametrize("lag", [1, 10])
def test_it_finds_the_multiplier_at_which_the_cost_meets_the_budget(right, lag):
    values, costs = steered(lambda value: min(10, 2 * (right / max(value, 1e-9)) ** 2), 2, lag=lag)
    assert (values[-1], costs[-1]) == pytest.approx((right, 2), rel=0.01)


def test_a_cost_that_stays_just_over_its_budget_is_soon_left_behind():
    _, costs = steered(lambda value: 11 if value < 0.25 else 6.6 if value < 1.5 else 4, 6.5, ticks=80, lag=2)
    assert 4 in costs


def test_units_change_nothing():
    def plant(value):
        return 10 / (1 + 3 * value)

    assert steered(plant, 2, reward_unit=1e-6, cost_unit=1e7)[0] == pytest.approx(
        steered(plant, 2)[0], rel=1e-4
    )


def test_a_limit_that_is_never_passed_costs_nothing():
    assert not steered(lambda _: 1.9, 2)[0].any()
    assert reward_weights({}, ["cost"]) == [1, 0] and reward_weights({}, []) == []


def test_a_limit_that_cannot_be_kept_does_not_drown_the_reward():
    """The overrun of 5 may cost ten times the returns' range of 10, and the proportional term adds e^0.4."""
    assert steered(lambda _: 7, 2)[0][-1] == pytest.approx(20 * math.exp(0.4))


def test_a_budget_of_zero_is_met_most_of_the_time_by_little_more_than_is_needed():
    values, costs = steered(lambda value: 5.0 * (value < 2), 0, ticks=600)
    assert np.mean(costs[300:] == 0) > 0.7 and np.median(values[300:]) < 6


def test_with_a_budget_of_zero_small_overruns_count_even_after_a_large_one():
    overruns = iter([10] + [0.01] * 19)
    values, _ = steered(lambda _: next(overruns), 0, ticks=20)
    assert values[-1] > 5 * values[0]


def test_a_rare_cost_counts_in_full():
    rng = np.random.default_rng(0)
    _, costs = steered(lambda value: 10.0 * (rng.random() < 1 / (1 + 9 * value)), 1, ticks=20_000, episodes=1)
    assert costs.mean() == pytest.approx(1, rel=0.15)


def test_the_weights_keep_the_size_of_the_rewards():
    (first := Multiplier()).note([-8, 4], [1, 4])
    first.steer(3, 1, 2)
    assert first.share == pytest.approx(first.value * 4 / 8)
    states = {"wear": asdict(Multiplier(0.5, share=2)), "heat": asdict(Multiplier(2, share=1))}
    assert reward_weights(states, ["heat", "wear"]) == [1 / 4, -2 / 4, -0.5 / 4]


def test_a_candidate_within_its_limits_stands_above_any_other_and_the_nearest_comes_next():
    def standing(score, *costs):
        return Criterion("return", {"cost": 2}).standing(
            [Episode(score, 1, {"total.cost": c}) for c in costs]
        )

    best_first = [standing(5, 2, 2), standing(1, 0, 0), standing(0, 3, 3), standing(99, 4, 4)]
    assert [own.excess for own in best_first] == [0, 0, 0.5, 1]
    for higher, lower in pairwise(best_first):
        assert higher.matches(lower) and not lower.matches(higher)
    assert standing(5, 0, 2) == Standing(5, 5, pytest.approx((1 + 1.645 - 2) / 2))  # The mean is in doubt.
