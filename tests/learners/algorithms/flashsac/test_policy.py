"""How long FlashSAC holds its noise, and what it does with it."""

import numpy as np
import pytest
import torch

from paceline.core.protocols import NOISE, Explorer
from paceline.learners.common.device_random import DeviceRandom
from paceline.learners.common.tensors import to_tensors
from tests.support.learning import CONTINUOUS, flashsac, policy_of, same_observation


def test_a_draw_lasts_k_steps_in_proportion_to_one_over_k_squared():
    policy, rng, rows = policy_of(flashsac(), CONTINUOUS), DeviceRandom(0, "cpu"), 20_000
    state, seen, draws = to_tensors(policy.initial_state(rows)), to_tensors(same_observation(rows)), []
    for _ in range(18):
        _, _, state = policy.decide_on_device(seen, state, torch.zeros(rows, dtype=torch.bool), rng)
        draws.append(state[NOISE][:, 1:].numpy())
    lasted = (np.stack(draws) == draws[0]).all(2).sum(0)
    odds = 1 / np.arange(1, 17) ** 2
    np.testing.assert_allclose(np.bincount(lasted)[1:] / rows, odds / odds.sum(), atol=0.01)
    assert (draws[-1].mean(), draws[-1].std()) == pytest.approx((0, 1), abs=0.02)


def test_held_noise_moves_the_action_until_an_episode_begins_and_never_the_best_action():
    policy, seen, first = policy_of(flashsac(), CONTINUOUS), same_observation(2), np.array([False, True])
    state = {NOISE: np.float32([[3, 1, -2]] * 2)}
    mean, log_std = (tensor.numpy() for tensor in policy.model.actor([policy.inputs(seen)]))
    action, _, after = policy.decide(seen, state, first, Explorer.mildest(np.random.default_rng(0), 2))
    np.testing.assert_allclose(action, np.tanh(mean + np.exp(log_std) * after[NOISE][:, 1:]), atol=1e-6)
    assert after[NOISE][0].tolist() == [2, 1, -2] and not np.isin(after[NOISE][1, 1:], [1, -2]).any()
    np.testing.assert_allclose(policy.decide(seen, state, first, None).action, np.tanh(mean), rtol=1e-6)
