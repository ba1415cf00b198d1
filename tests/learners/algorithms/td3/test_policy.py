"""TD3's exploration, as the environment receives it."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from scipy.stats import kstest

from paceline.envs.spaces import Codec
from tests.support.learning import CONTINUOUS, explore, policy_of, same_observation, td3

LOPSIDED = Box(np.float32([0, -100]), np.float32([1, 20]))
decode = Codec(Discrete(2), LOPSIDED).actions.decode


def test_noise_is_independent_and_scaled_by_each_dimensions_range():
    policy = policy_of(td3(exploration_noise=0.1), CONTINUOUS)
    noise = decode(explore(policy, 4000)[0]) - decode(policy.act(same_observation(4000)))
    assert noise.std(0) == pytest.approx([0.05, 6], rel=0.05)
    assert abs(np.corrcoef(noise.T)[0, 1]) < 0.05
    assert np.ptp(policy.act(same_observation(8)), axis=0).max() < 1e-6


def test_with_lopsided_bounds_every_action_is_legal_and_stored_as_it_was_taken():
    action = explore(policy_of(td3(exploration_noise=5.0), CONTINUOUS), 200)[0]
    assert (action.min(0).tolist(), action.max(0).tolist()) == ([-1, -1], [1, 1])
    assert all(LOPSIDED.contains(row) for row in decode(action))


def test_the_warm_up_is_uniform():
    action = explore(policy_of(td3(), CONTINUOUS, version=0), 1000)[0]
    assert kstest(action.ravel(), "uniform", (-1, 2)).pvalue > 0.01
