"""The four advantage estimators against their definitions."""

import pytest
import torch

from paceline.learners.common.on_policy.estimators import ESTIMATORS
from paceline.learners.common.tensors import to_tensors
from tests.support.advantages import brute_force, chained
from tests.support.learning import DISCRETE, assert_close, random_rollout


@pytest.mark.parametrize(
    ("name", "advantages", "corrections"),
    [
        ("nstep", [3, 4, 4], [3, 4, 4]),
        ("gae", [1.75, 3, 4], [1.75, 3, 4]),
        ("finite_gae", [11 / 7, 8 / 3, 4], [11 / 7, 8 / 3, 4]),
        ("vtrace", [1.75, 2, 4], [1.375, 1.5, 4]),
    ],
)
def test_three_steps_worked_out_on_paper(name, advantages, corrections):
    delta, ratio = torch.tensor([[1.0], [2], [4]]), torch.tensor([[3], [0.5], [1]])
    got = ESTIMATORS[name](delta, torch.ones(3, 1), ratio, 0.5, 0.5)
    assert_close(torch.stack(got)[..., 0], torch.tensor([advantages, corrections]))


@pytest.mark.parametrize("name", ["nstep", "gae", "finite_gae", "vtrace"])
@pytest.mark.parametrize(("length", "lam"), [(1, 0.7), (9, 0.0), (9, 0.7), (9, 1.0)])
def test_estimators_equal_brute_force_sums(name, length, lam):
    rollout = to_tensors(chained(random_rollout(DISCRETE, 0, (length, 8))))
    value, next_value = rollout.observation["vector"][..., 0], rollout.next_observation["vector"][..., 0]
    ratio, valid = (rollout.extras["log_prob"] + 1.3).exp(), rollout.episode_step >= 0
    delta = rollout.reward + 0.9 * next_value * ~rollout.terminated - value
    goes_on = torch.zeros_like(delta)
    goes_on[:-1] = ~(rollout.terminated | rollout.truncated)[:-1] & valid[1:]

    advantage, correction = ESTIMATORS[name](delta, goes_on, ratio, 0.9, lam)
    expected = brute_force(name, rollout, value, next_value, ratio, 0.9, lam)
    assert_close((advantage * valid, (value + correction) * valid), expected)


def test_without_lag_vtrace_has_the_value_targets_of_gae():
    delta = torch.linspace(-1, 2, 12).view(6, 2)
    arguments = delta, (delta.abs() > 0.2).float(), torch.ones(6, 2), 0.9, 0.7
    assert_close(ESTIMATORS["vtrace"](*arguments)[1], ESTIMATORS["gae"](*arguments)[1])
