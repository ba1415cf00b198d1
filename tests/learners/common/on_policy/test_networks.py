"""The critic of A3C and PPO."""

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


@pytest.mark.parametrize("wanted", [False, True])
@pytest.mark.parametrize("rewards", [False, True])
@pytest.mark.parametrize("observations", [False, True])
def test_only_runs_that_normalise_both_get_it(observations, rewards, wanted):
    config = a3c(normalize_observations=observations, normalize_rewards=rewards, bounded_critic=wanted)
    model = ActorCriticModel(config, DISCRETE)
    assert isinstance(model.critic, BoundedCritic) == (observations and rewards and wanted)
