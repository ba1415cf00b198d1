"""Whole A3C updates against a plain implementation."""

import pytest
import torch
from torch.distributions import Categorical, Independent, Normal

from paceline.learners.common.on_policy.learner import flatten
from paceline.learners.common.tensors import to_tensors
from tests.support.advantages import brute_force, chained
from tests.support.learning import (
    CONTINUOUS,
    DISCRETE,
    a3c,
    assert_close,
    descend,
    mlp,
    parameters_of,
    random_rollout,
)


def reference_losses(config, parameters, rollout, scale):
    def value_of(observation):
        return scale * mlp(parameters, "critic", observation["vector"])[..., 0]

    outputs = mlp(parameters, "policy", rollout.observation["vector"])
    if "distribution.log_std" in parameters:
        policy = Independent(Normal(outputs, parameters["distribution.log_std"].exp()), 1)
    else:
        policy = Categorical(logits=outputs)
    log_prob, value = policy.log_prob(rollout.action), value_of(rollout.observation)
    ratio, next_value = (log_prob - rollout.extras["log_prob"]).exp(), value_of(rollout.next_observation)
    advantage, target = brute_force(
        config.estimator, rollout, value, next_value, ratio, config.gamma, config.gae_lambda
    )
    valid = rollout.episode_step >= 0
    advantage = advantage[valid]
    if config.normalize_advantages:
        rho = (
            ratio.detach()[valid].clamp(max=1) if config.estimator == "vtrace" else torch.ones_like(advantage)
        )
        unweighted = advantage / rho
        advantage = rho * (unweighted - (rho * unweighted).sum() / rho.sum())
        advantage = advantage / advantage.square().mean().sqrt()
    return {
        "policy_loss": -(advantage * log_prob[valid]).mean(),
        "value_loss": ((target - value)[valid] / scale).square().mean(),
        "entropy": policy.entropy()[valid].mean(),
    }


@pytest.mark.parametrize("estimator", ["nstep", "gae", "finite_gae", "vtrace"])
@pytest.mark.parametrize(
    ("task", "changes", "scale"),
    [(DISCRETE, {}, 1), (CONTINUOUS, {"normalize_advantages": True, "max_grad_norm": 0.005}, 3)],
    ids=["categorical", "gaussian, normalised, clipped and scaled"],
)
def test_updates_equal_the_reference(estimator, task, changes, scale):
    config = a3c(estimator=estimator, critic_lr_scale=3, **changes)
    learner = config.make_learner(task, 0, "cpu")
    learner.model.value_scale.fill_(scale)
    parameters = parameters_of(learner.model)
    actor = [value for name, value in parameters.items() if not name.startswith("critic")]
    critic = [value for name, value in parameters.items() if name.startswith("critic")]
    optimizer = torch.optim.Adam(
        [{"params": actor}, {"params": critic, "lr": 3 * config.lr}], config.lr, eps=1e-5
    )
    for step in range(4):
        rollout = to_tensors(chained(random_rollout(task, step)))
        losses = reference_losses(config, parameters, rollout, scale)
        total = losses["policy_loss"] + 0.5 * losses["value_loss"] - 0.1 * losses["entropy"]
        descend(optimizer, total, config.max_grad_norm)
        metrics = learner.update(rollout).metrics
        assert_close({name: metrics[name] for name in losses}, losses)
        assert_close(parameters_of(learner.model), parameters)


def test_a_rollout_without_transitions_changes_nothing():
    learner = a3c(normalize_advantages=True, normalize_observations=True).make_learner(DISCRETE, 0, "cpu")
    rollout = to_tensors(random_rollout(DISCRETE, 0))
    rollout.episode_step[:], rollout.reward[:] = -1, 0
    before = to_tensors(learner.acting_arrays())
    learner.prepare(rollout, 0)
    learner.update(rollout)
    assert_close(to_tensors(learner.acting_arrays()), before)
    assert learner.take_skipped() == 0


def test_the_learning_rate_decays_with_the_runs_steps():
    learner, rates = a3c(lr_decay_steps=100).make_learner(DISCRETE, 0, "cpu"), []
    for env_steps in (0, 50, 100, 999):
        learner.follow_schedules(env_steps)
        rates.append(learner.optimizer.lr.item())
    assert rates[0] == pytest.approx(0.01)
    assert rates[1] == pytest.approx((rates[0] + rates[2]) / 2)
    assert rates[3] == rates[2] < rates[0]


def test_a_mean_beyond_the_action_bounds_is_pulled_back():
    learner = a3c().make_learner(CONTINUOUS, 0, "cpu")
    bias = learner.model.policy.layers[-1].bias
    bias.data.fill_(3)
    rollout = to_tensors(random_rollout(CONTINUOUS, 0))
    rollout.extras["log_prob"][:] = 1e4  # so far off-policy that V-trace gives no policy gradient
    learner.update(rollout)
    assert bias.tolist() == pytest.approx([3 - 0.01] * len(bias), abs=1e-5)
    assert learner.model.distribution.bounds_penalty(torch.tensor([[0.9, -3.0, 1.5]])).item() == 4.25


def test_a_step_that_v_trace_gives_no_weight_has_no_advantage_after_normalising():
    learner, rollout = (
        a3c(normalize_advantages=True).make_learner(DISCRETE, 0, "cpu"),
        to_tensors(random_rollout(DISCRETE, 0)),
    )
    rollout.extras["log_prob"][2] = 1e4
    steps = flatten(rollout)
    advantage = learner.estimate(rollout, learner.model.assess(steps.observation, steps.action))[0].view(6, 4)
    valid = advantage[rollout.episode_step >= 0]
    assert advantage[2].tolist() == [0] * 4
    assert (valid.mean().item(), valid.square().mean().item()) == pytest.approx((0, 1), abs=1e-5)
