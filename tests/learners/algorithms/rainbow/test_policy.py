"""Noisy layers and ε-greedy exploration."""

import numpy as np
import pytest
import torch

from paceline.learners.algorithms.rainbow.networks import NoisyLinear
from tests.support.learning import DISCRETE, assert_close, explore, policy_of, rainbow, same_observation


def test_a_noisy_layer_worked_out_on_paper():
    layer = NoisyLinear(4, 1, sigma=0.5).requires_grad_(False)  # every σ starts at 0.5 / √4
    layer.weight[:], layer.bias[:] = 1, 3
    x, noise_in, noise_out = (
        torch.tensor([[1.0, 2, 3, 4]]),
        torch.tensor([1.0, 0, -1, 2]),
        torch.tensor([2.0]),
    )
    assert layer(x).item() == 13
    assert layer(x, iter([noise_in, noise_out])).item() == 13 + 0.25 * 2 * (6 + 1)


def test_noise_for_each_row_equals_shared_noise_row_by_row():
    network, generator = policy_of(rainbow(), DISCRETE).model.network, torch.Generator().manual_seed(0)
    x, normal = torch.randn(3, 4, generator=generator), torch.randn(3, 200, generator=generator)
    together = network({"vector": x}, lambda size: normal[:, :size])
    for i in range(3):
        assert_close(together[i], network({"vector": x}, lambda size, i=i: normal[i, :size])[i])


def test_noisy_layers_vary_while_collecting_and_not_while_evaluating():
    policy = policy_of(rainbow(), DISCRETE)
    assert set(explore(policy, 200)[0]) == {0, 1, 2}
    assert len({action for _ in range(20) for action in policy.act(same_observation(10))}) == 1


def test_the_learner_draws_fresh_noise_for_each_pass():
    learner, inputs = rainbow().make_learner(DISCRETE, 0, "cpu"), {"vector": torch.ones(2, 4)}
    first, second = (learner.model.network(inputs, learner.noise) for _ in range(2))
    assert_close(first[0], first[1])
    assert not torch.allclose(first, second)


@pytest.mark.parametrize(
    ("changes", "when", "ranks", "epsilon"),
    [
        ({}, {"version": 0, "env_steps": 999}, 0, 1),
        ({}, {"env_steps": 50}, 0, 0.55),
        ({}, {"env_steps": 999}, 0, 0.1),
        ({"actor_epsilons": True}, {}, 0, 0.4),
        ({"actor_epsilons": True}, {}, 1 / 7, 0.16),
    ],
    ids=["warm-up", "halfway", "annealed", "first actor", "second of eight"],
)
def test_without_noisy_layers_a_share_of_actions_is_random(changes, when, ranks, epsilon):
    policy = policy_of(rainbow(noisy=False, **changes), DISCRETE, **when)
    other = explore(policy, 10_000, ranks)[0] != policy.act(same_observation(1))
    assert np.mean(other) == pytest.approx(epsilon * 2 / 3, abs=0.015)
