import numpy as np
import pytest
from scipy import stats

from paceline.web.pooling import interquartile_mean, interval_over_seeds, pool_curves


@pytest.mark.parametrize("seeds", [1, 3, 4, 7, 10])
def test_the_interquartile_mean_is_scipys_trimmed_mean(seeds):
    scores = np.random.default_rng(0).exponential(size=(seeds, 5))
    np.testing.assert_allclose(interquartile_mean(scores), stats.trim_mean(scores, 0.25))


@pytest.mark.parametrize("seeds", [2, 3, 4, 5, 8, 20])
def test_the_interval_holds_the_truth_as_often_as_it_says_however_few_the_seeds(seeds):
    samples = np.random.default_rng(0).normal(size=(2000, seeds))
    assert 0.915 < np.mean([low < 0 < high for low, high in map(interval_over_seeds, samples)]) < 0.97


def test_the_interval_of_three_seeds_is_students():
    expected = stats.ttest_1samp([1, 5, 12], 0).confidence_interval()
    assert interval_over_seeds(np.array([1, 5, 12])) == pytest.approx(expected, rel=1e-5)


def test_curves_start_together_and_a_short_one_keeps_its_last_value():
    pooled = pool_curves([(np.array([0, 100]), np.array([0, 100])), (np.array([1, 10]), np.array([3, 30]))])
    assert pooled == {"x": [1, 10, 100], "mean": [2, 20, 65], "low": [1, 10, 30], "high": [3, 30, 100]}


def test_a_long_curve_is_thinned_and_keeps_its_extremes():
    values = np.zeros(10_000)
    values[[123, 4567]] = -5, 9
    pooled = pool_curves([(np.arange(10_000), values)])
    assert (len(pooled["x"]), min(pooled["mean"]), max(pooled["mean"])) == (102, -5, 9)
