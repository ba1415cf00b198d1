"""Whole SAC updates against a plain implementation built on torch's distributions."""

import math

import numpy as np
import pytest
import torch
from scipy import stats
from torch.distributions import Normal, TanhTransform

from paceline.learners.common.continuous_control.squashing import squashed_sample
from paceline.learners.common.tensors import to_tensors
from tests.support import learning
from tests.support.learning import (
    CONTINUOUS,
    assert_close,
    both_q,
    descend,
    mlp,
    parameters_of,
    random_batch,
    sac,
)


def sample(actor, state, generator):
    mean, log_std = mlp(actor, "head", state).split(2, dim=1)
    u = mean + log_std.exp() * torch.randn(16, 2, generator=generator)
    log_prob = Normal(mean, log_std.exp()).log_prob(u) - TanhTransform().log_abs_det_jacobian(u, u.tanh())
    return u.tanh(), log_prob.sum(1)


@pytest.mark.parametrize(
    ("changes", "target_entropy"),
    [({}, -2), ({"target_entropy": 5.0}, 5), ({"learn_temperature": False}, None)],
)
def test_updates_equal_the_reference(changes, target_entropy):
    learner = sac(**changes).make_learner(CONTINUOUS, 0, "cpu")
    actor, critics, target = map(parameters_of, [learner.model.actor, learner.critics, learner.critics])
    log_alpha = torch.tensor(math.log(0.4), requires_grad=True)
    adams = [torch.optim.Adam(p, 0.01) for p in (critics.values(), actor.values(), [log_alpha])]
    generator = torch.Generator().set_state(learner.generator.get_state())
    for step in range(6):
        batch, alpha = to_tensors(random_batch(CONTINUOUS, step)), log_alpha.exp().item()
        state, following = batch.observation["vector"], batch.next_observation["vector"]
        with torch.no_grad():
            action, log_prob = sample(actor, following, generator)
            value = torch.minimum(*both_q(target, following, action)) - alpha * log_prob
        errors = [q - batch.reward - batch.discount * value for q in both_q(critics, state, batch.action)]
        descend(adams[0], sum((batch.weight * error**2).mean() for error in errors))
        action, log_prob = sample(actor, state, generator)
        descend(adams[1], (alpha * log_prob - torch.minimum(*both_q(critics, state, action))).mean())
        if target_entropy is not None:
            descend(adams[2], -(log_alpha * (log_prob.detach() + target_entropy)).mean())
        target = {name: 0.3 * critics[name] + 0.7 * target[name] for name in target}

        learner.update(batch)
        networks = learner.model.actor, learner.critics, learner.target_critics.network
        assert_close([parameters_of(network) for network in networks], [actor, critics, target])
        assert_close(learner.temperature["log"], log_alpha)


def test_the_squashed_density_integrates_to_one_and_survives_saturation():
    normal = torch.linspace(-7, 7, 20_001, dtype=torch.float64)[:, None]
    action, log_prob = squashed_sample(torch.tensor(0.4), torch.tensor(-0.5), normal)
    assert torch.trapezoid(log_prob.exp(), action[:, 0]).item() == pytest.approx(1, abs=1e-4)
    assert squashed_sample(torch.tensor([[50.0]]), torch.zeros(1, 1), torch.zeros(1, 1))[1].isfinite()


def test_actors_draw_from_the_policy_and_evaluation_takes_its_centre():
    policy = learning.policy_of(sac(), CONTINUOUS)
    last = policy.model.actor.head.layers[-1]
    last.weight[:], last.bias[:] = 0, torch.tensor([0.3, -1, math.log(0.5), math.log(0.1)])
    standardised = (np.arctanh(learning.explore(policy, 2000)[0]) - [0.3, -1]) / [0.5, 0.1]
    assert stats.kstest(standardised.ravel(), "norm").pvalue > 0.01
    np.testing.assert_allclose(policy.act(learning.same_observation(1)), np.tanh([[0.3, -1]]), rtol=1e-6)


def test_a_fixed_temperature_is_the_settings_not_the_checkpoints():
    saved, resumed = (
        sac(learn_temperature=False, initial_temperature=alpha).make_learner(CONTINUOUS, 0, "cpu")
        for alpha in (0.2, 0.05)
    )
    resumed.restore(saved.state())
    metrics = resumed.update(to_tensors(random_batch(CONTINUOUS, 0))).metrics
    assert metrics["temperature"].item() == pytest.approx(0.05)
