"""The distributions against torch's, and sampling against the policy's own log-probabilities."""

import numpy as np
import torch
from scipy import stats
from torch import distributions

from paceline.learners.common.on_policy.distributions import Categorical, Gaussian, Independent
from tests.support.learning import (
    CONTINUOUS,
    DISCRETE,
    a3c,
    assert_close,
    explore,
    policy_of,
    same_observation,
)


def policy_with_outputs(task, outputs):
    policy = policy_of(a3c(), task)
    last = policy.model.policy.layers[-1]
    last.weight[:], last.bias[:] = 0, torch.tensor(outputs)
    return policy


def test_categorical_equals_torch():
    logits, action = torch.tensor([[0.5, -1, 2], [200, 0, -200]]), torch.tensor([1, 2])
    expected = distributions.Categorical(logits=logits)
    assert_close(Categorical().log_prob(logits, action), expected.log_prob(action))
    assert_close(Categorical().entropy(logits), expected.entropy())


def test_multi_discrete_choices_are_independent_categoricals():
    logits, action = torch.tensor([[0.5, -1, 2, 3, 1], [0, 1, 4, -2, 0]]), torch.tensor([[1, 2], [0, 0]])
    first, second = (distributions.Categorical(logits=part) for part in (logits[:, :2], logits[:, 2:]))
    joint = Independent((2, 3))
    assert_close(joint.log_prob(logits, action), first.log_prob(action[:, 0]) + second.log_prob(action[:, 1]))
    assert_close(joint.entropy(logits), first.entropy() + second.entropy())
    assert joint.mode(logits).tolist() == [[0, 1], [1, 0]]
    drawn = joint.sample(logits[:1].expand(6000, -1), np.random.default_rng(0))
    expected = 6000 * np.outer(first.probs[0].double(), second.probs[0].double()).ravel()
    counts = np.bincount(drawn[:, 0] * 3 + drawn[:, 1])
    assert stats.chisquare(counts, expected * 6000 / expected.sum()).pvalue > 0.01


def test_gaussian_equals_torch():
    mean, action = torch.tensor([[[0.5, -1], [0, 2]], [[0.1, 3], [0, -1]]])
    gaussian, expected = Gaussian(2, 0.3), distributions.Normal(mean, 0.3)
    assert_close(gaussian.log_prob(mean, action), expected.log_prob(action).sum(1))
    assert_close(gaussian.entropy(mean), expected.entropy().sum(1))


def test_discrete_actions_are_drawn_with_the_probabilities_sent_beside_them():
    chances = np.array([0.2, 0.7, 0.1])
    policy = policy_with_outputs(DISCRETE, np.log(chances))
    action, extras = explore(policy, 5000)
    assert stats.chisquare(np.bincount(action), 5000 * chances).pvalue > 0.01
    np.testing.assert_allclose(np.exp(extras["log_prob"]), chances[action], rtol=1e-5)
    assert policy.act(same_observation(2)).tolist() == [1, 1]


def test_continuous_actions_are_kept_unclipped_so_that_their_densities_hold():
    policy = policy_with_outputs(CONTINUOUS, [0.25, 1.5])
    policy.model.distribution.log_std[:] = torch.tensor([0.5, 2]).log()
    action, extras = explore(policy, 2000)
    assert stats.kstest(((action - [0.25, 1.5]) / [0.5, 2]).ravel(), "norm").pvalue > 0.01
    expected = stats.norm([0.25, 1.5], [0.5, 2]).logpdf(action).sum(1)
    np.testing.assert_allclose(extras["log_prob"], expected, rtol=1e-5)
    assert policy.act(same_observation(1)).tolist() == [[0.25, 1]]
