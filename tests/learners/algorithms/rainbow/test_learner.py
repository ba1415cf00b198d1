"""Whole Rainbow updates against a plain implementation, with each switch on and off."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from paceline.learners.common.learner import next_update
from paceline.learners.common.tensors import to_tensors
from tests.support.learning import (
    DISCRETE,
    assert_close,
    descend,
    parameters_of,
    policy_of,
    rainbow,
    random_batch,
)

SUPPORT = torch.tensor([-2.0, -1, 0, 1, 2])
NORMAL = torch.randn(200, generator=torch.Generator().manual_seed(0))


def forward(config, parameters, observation):
    """[B, actions, atoms], always with the noise made from `NORMAL`."""
    noise = iter((NORMAL.sign() * NORMAL.abs().sqrt()).tolist())

    def layer(name, x, noisy=config.noisy):
        weight, bias = parameters[f"{name}.weight"], parameters[f"{name}.bias"]
        if noisy:
            inward, outward = (torch.tensor([next(noise) for _ in range(n)]) for n in weight.T.shape)
            weight = weight + parameters[f"{name}.weight_sigma"] * outward[:, None] * inward
            bias = bias + parameters[f"{name}.bias_sigma"] * outward
        return x @ weight.T + bias

    x = layer("torso.layers.0", observation["vector"], noisy=False).relu()
    advantage = layer("advantage.output", layer("advantage.hidden", x).relu()).view(len(x), 3, -1)
    if not config.dueling:
        return advantage
    value = layer("value.output", layer("value.hidden", x).relu())
    return value[:, None] + advantage - advantage.mean(1, keepdim=True)


def reference_losses(config, online, target, batch):
    """Each transition's loss and priority."""
    rows = torch.arange(len(batch.reward))
    with torch.no_grad():
        chooser = forward(config, online if config.double else target, batch.next_observation)
        q = (chooser.softmax(2) * SUPPORT).sum(2) if config.categorical else chooser[..., 0]
        following = forward(config, target, batch.next_observation)[rows, q.argmax(1)]
    taken = forward(config, online, batch.observation)[rows, batch.action]
    if not config.categorical:
        error = (batch.reward + batch.discount * following[:, 0] - taken[:, 0]).abs()
        return torch.where(error < 1, error**2 / 2, error - 0.5), error
    atoms = (batch.reward[:, None] + batch.discount[:, None] * SUPPORT).clamp(-2, 2)
    projected = ((1 - (atoms[..., None] - SUPPORT).abs()).relu() * following.softmax(1)[..., None]).sum(1)
    log_p = taken.log_softmax(1)
    return -(projected * log_p).sum(1), functional.kl_div(log_p, projected, reduction="none").sum(1)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"double": False},
        {"dueling": False},
        {"noisy": False},
        {"categorical": False},
        {"double": False, "dueling": False, "noisy": False, "categorical": False},
        {"max_grad_norm": 0.01, "target_period": 2},
    ],
    ids=str,
)
def test_updates_equal_the_reference(changes):
    config = rainbow(lr=0.05, **changes)
    learner = config.make_learner(DISCRETE, 0, "cpu")
    learner.noise = lambda size: NORMAL[:size].clone()
    online, target = parameters_of(learner.model.network), parameters_of(learner.model.network)
    optimizer = torch.optim.Adam(online.values(), 0.05, eps=1e-3)
    for step in range(1, 8):
        batch = to_tensors(random_batch(DISCRETE, step))
        losses, priorities = reference_losses(config, online, target, batch)
        loss = (batch.weight * losses).mean()
        descend(optimizer, loss, config.max_grad_norm)
        if step % config.target_period == 0:
            target = {name: value.clone() for name, value in online.items()}

        update = next_update(learner, batch)
        assert_close((update.metrics["loss"], update.priorities), (loss, priorities))
        assert_close(parameters_of(learner.model.network), online)
        assert_close(parameters_of(learner.target.network), target)


@pytest.mark.parametrize(("double", "td_error"), [(True, 1 + 0.5 * 2), (False, 1 + 0.5 * 8)])
def test_with_double_q_the_online_network_chooses_and_the_target_values(double, td_error):
    config = rainbow(double=double, categorical=False, dueling=False, noisy=False)
    learner = config.make_learner(DISCRETE, 0, "cpu")
    for network, q in ((learner.model.network, [0.0, 5, 1]), (learner.target.network, [4.0, 2, 8])):
        network.advantage.output.weight.data[:], network.advantage.output.bias.data[:] = 0, torch.tensor(q)
    batch = to_tensors(random_batch(DISCRETE, 0, size=1))
    batch.action[:], batch.reward[:], batch.discount[:] = 0, 1, 0.5
    assert next_update(learner, batch).priorities.item() == td_error


def test_the_n_step_and_prioritized_switches_reach_replay():
    on, off = (rainbow(n_step=n, prioritized=n > 1, actor_priorities=True).buffer() for n in (3, 1))
    assert (on.n_step, on.priority_exponent, on.actor_priorities) == (3, 0.5, True)
    assert (off.n_step, off.priority_exponent, off.actor_priorities) == (1, 0, False)


@pytest.mark.parametrize("categorical", [True, False])
def test_an_actors_first_priorities_are_the_learners_measure(categorical):
    config, batch = rainbow(noisy=False, categorical=categorical), random_batch(DISCRETE, 0)
    learner = config.make_learner(DISCRETE, 0, "cpu")
    first = policy_of(config, DISCRETE, learner).priorities(batch)
    np.testing.assert_allclose(first, next_update(learner, to_tensors(batch)).priorities, atol=1e-6)


def test_an_unset_support_is_fitted_once_to_hold_the_returns_and_reaches_actors():
    config, batch = rainbow(v_min=None, v_max=None), to_tensors(random_batch(DISCRETE, 0))
    learner, fixed = config.make_learner(DISCRETE, 0, "cpu"), rainbow().make_learner(DISCRETE, 0, "cpu")
    for reward in (-1, 1000):
        batch.reward[:], batch.discount[:] = reward, 0.99
        for each in (learner, fixed):
            each.prepare(batch, 0)
            next_update(each, batch)
    assert -200 < policy_of(config, DISCRETE, learner).model.support[0] <= -100
    assert_close(fixed.model.support, SUPPORT)


@pytest.mark.parametrize(("ongoing", "highest"), [(1, 1.2 * 20 / (1 - 0.9)), (0, 1.2 * 20)])
def test_the_support_holds_long_returns_unless_every_transition_of_the_warm_up_ends(ongoing, highest):
    learner = rainbow(v_min=None, v_max=None).make_learner(DISCRETE, 0, "cpu")
    batch = to_tensors(random_batch(DISCRETE, 0))
    batch.reward[:], batch.discount[:] = 20, 0
    batch.discount[:ongoing] = 0.9
    learner.prepare(batch, 0)
    assert learner.model.support[-1].item() == pytest.approx(highest)
