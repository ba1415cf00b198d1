"""A deterministic actor that its first critics have driven to an action's bound can come back."""

import pytest
import torch
from torch import tensor

from paceline.learners.common.continuous_control.squashing import saturation
from paceline.learners.common.learner import next_update
from paceline.learners.common.tensors import to_tensors
from tests.support.learning import CONTINUOUS, policy_of, random_batch, td3, td7


def test_only_what_lies_beyond_three_costs_anything():
    assert saturation(tensor([[2.9, -3], [5, -4]])).tolist() == [0, 4 + 1]


@pytest.mark.parametrize("algorithm", [td3, td7])
def test_an_actor_far_past_a_bound_finds_the_best_action(algorithm):
    def actions_at_the_end(**changes):
        config = algorithm(policy_delay=1, hidden=[16, 16], **changes)
        learner = config.make_learner(CONTINUOUS, 0, "cpu")
        learner.model.actor.head.layers[-1].bias.data.fill_(-12)
        for step in range(300):
            batch = to_tensors(random_batch(CONTINUOUS, step, 64))
            reward = -(batch.action - 0.3).square().sum(1)
            next_update(learner, batch._replace(reward=reward, discount=torch.zeros(64)))
        return policy_of(config, CONTINUOUS, learner).act({"vector": batch.observation["vector"].numpy()})

    assert actions_at_the_end().mean(0) == pytest.approx([0.3, 0.3], abs=0.2)
    assert actions_at_the_end(saturation_weight=0).max() < -0.99
