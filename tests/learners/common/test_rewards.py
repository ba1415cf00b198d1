"""The unit of rewards, and the predictions that it must not move."""

import pytest
import torch

from paceline.core.data import select
from paceline.learners.common.learner import next_update
from paceline.learners.common.rewards import RewardScale, return_size
from paceline.learners.common.tensors import to_tensors
from tests.support import learning
from tests.support.learning import CONTINUOUS, DISCRETE, assert_close, random_batch, random_rollout


@pytest.mark.parametrize(
    ("reward", "discount", "expected"),
    [
        ([2, 2, 2], [0.9, 0.9, 0], 20 + 2),
        ([0, 0, 1], [0.9, 0.9, 0], 1),
        ([1, -3, 50], [0.5, 0.5, 0], 1 + 50),
        ([1, -30, 5], [0.5, 0.5, 0], 30 + 30),
        ([1, 1], [1, 1], 1000 + 1),
        ([4, -7], [0, 0], 7),
    ],
)
def test_returns_are_sized_as_the_usual_reward_for_ever_and_then_the_largest(reward, discount, expected):
    assert return_size(*(torch.tensor(x).float() for x in (reward, discount))).item() == pytest.approx(
        expected
    )


@pytest.mark.parametrize(("shrinks", "last"), [(True, 0.99 * 50), (False, 50)])
def test_the_unit_waits_for_a_reward_rises_at_once_and_falls_slowly(shrinks, last):
    scale, units = RewardScale(True, shrinks), []
    for reward in (0, 0.01, float("nan"), 5000, 0, 1):
        scale.follow(torch.tensor([float(reward)]), torch.zeros(1))
        units.append(scale.unit.item())
    assert units == pytest.approx([1, 1e-4, 1e-4, 50, 50, last])


def predictions(learner, batch):
    """Returns whatever the learner knows that has the unit of a reward, in the user's units."""
    inputs = learner.model.inputs(batch.observation)
    if hasattr(learner, "critics"):
        values = [critics(inputs, batch.action) for critics in (learner.critics, learner.target_critics)]
        values += [learner._alpha()] if hasattr(learner, "temperature") else []
    elif hasattr(learner, "target"):
        values = [network(inputs, torch.ones) for network in (learner.model.network, learner.target)]
    else:
        values = [learner.model.value(select(batch.observation, 0))]
    scale = getattr(learner, "rewards", None) or learner.model.rewards
    return [scale.in_users_units(value.detach()) for value in values]


@pytest.mark.parametrize(
    ("make", "changes", "task", "data"),
    [
        (learning.td3, {}, CONTINUOUS, random_batch),
        (learning.sac, {}, CONTINUOUS, random_batch),
        (learning.sac, {"initial_temperature": None}, CONTINUOUS, random_batch),
        (learning.sac, {"learn_temperature": False}, CONTINUOUS, random_batch),
        (learning.rainbow, {"categorical": False}, DISCRETE, random_batch),
        (learning.ppo, {}, DISCRETE, random_rollout),
    ],
)
def test_predictions_stay_put_when_the_unit_moves(make, changes, task, data):
    learner, batch = (
        make(normalize_rewards=True, **changes).make_learner(task, 0, "cpu"),
        to_tensors(data(task, 0)),
    )
    learner.prepare(batch, 0)
    if changes.get("initial_temperature", 0.4) and make is learning.sac:
        assert predictions(learner, batch)[-1].item() == pytest.approx(0.4)
    next_update(learner, batch)
    before = predictions(learner, batch)
    learner.prepare(batch._replace(reward=1000 * batch.reward), 0)
    assert_close(predictions(learner, batch), before)
    assert (getattr(learner, "rewards", None) or learner.model.rewards).unit > 10
