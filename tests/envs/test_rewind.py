"""Replaying an episode in progress."""

import gymnasium as gym
import numpy as np
import pytest

from paceline.envs.rewind import Rewindable


@pytest.mark.parametrize("later_episode", [False, True])
def test_a_replayed_env_goes_on_as_the_original(later_episode):
    original, copy = (Rewindable(gym.make("Pendulum-v1")) for _ in range(2))
    original.reset(seed=3)
    if later_episode:
        original.reset()
    for action in np.float32([[1], [-2], [0.5]]):
        observation = original.step(action)[0]
    np.testing.assert_array_equal(copy.replay(original.state()), observation)
    np.testing.assert_array_equal(copy.reset()[0], original.reset()[0])
