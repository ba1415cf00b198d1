import numpy as np
import pytest
from scipy import stats

from paceline.web.pooling import interquartile_mean, pool, pool_curves


@pytest.mark.parametrize("seeds", [1, 3, 4, 7, 10])
def test_the_interquartile_mean_is_scipys_trimmed_mean(seeds):
    scores = np.random.default_rng(0).exponential(size=(seeds, 5))
    np.testing.assert_allclose(interquartile_mean(scores), stats.trim_mean(scores, 0.25))


def test_the_interval_is_scipys_percentile_bootstrap():
    rng = np.random.default_rng(0)
    scores = rng.exponential(size=20)
    expected = stats.bootstrap(
        [scores], lambda x, axis: stats.trim_mean(x, 0.25, axis), method="percentile", rng=rng
    )
    np.testing.assert_allclose(pool(scores)[1:], expected.confidence_interval, rtol=0.05)


def test_curves_start_together_and_a_short_one_keeps_its_last_value():
    pooled = pool_curves([(np.array([0, 100]), np.array([0, 100])), (np.array([1, 10]), np.array([3, 30]))])
    assert pooled["x"] == pytest.approx(range(1, 101))
    assert [pooled["mean"][i] for i in (0, 4, 99)] == pytest.approx([2, 10, 65])
    assert (pooled["low"][-1], pooled["high"][-1]) == (30, 100)
