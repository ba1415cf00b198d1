"""The critic of A3C and PPO."""

from dataclasses import replace

import pytest
import torch

from paceline.learners.common.on_policy.networks import ActorCriticModel, BoundedCritic
from tests.support.learning import DISCRETE, a3c


def test_the_bounded_critic_levels_off_far_from_the_mean():
    critic = BoundedCritic([1, 2, 1])
    weights = [[[0.0], [1.0]], [3.0, 0.0], [[1.0, 2.0]], [0.0]]
    torch.nn.utils.vector_to_parameters(
        torch.cat([torch.tensor(w).flatten() for w in weights]), critic.parameters()
    )
    values = critic(torch.tensor([[0.0], [4.0], [-4.0], [1e6]])).flatten() / 2**0.5
    assert values.tolist() == pytest.approx([1, (3 + 2 * 4) / 5, 3 / 5, 2], rel=1e-5)


@pytest.mark.parametrize("revision", [1, 2])
@pytest.mark.parametrize("rewards", [False, True])
@pytest.mark.parametrize("observations", [False, True])
def test_only_new_runs_that_normalise_both_get_it(observations, rewards, revision):
    config = a3c(normalize_observations=observations, normalize_rewards=rewards)
    model = ActorCriticModel(config, replace(DISCRETE, revision=revision))
    assert isinstance(model.critic, BoundedCritic) == ((observations, rewards, revision) == (True, True, 2))
