"""Schedules, activations, PPO's early stop and the behaviour-cloning terms, for every algorithm."""

import numpy as np
import pytest
import torch

from paceline.learners.algorithms.rainbow.losses import margin_loss
from paceline.learners.common.learner import next_update
from paceline.learners.common.optim import Adam
from paceline.learners.common.tensors import to_tensors
from tests.support.learning import (
    CONTINUOUS,
    DISCRETE,
    Case,
    a3c,
    assert_close,
    explore,
    flashsac,
    policy_of,
    ppo,
    rainbow,
    random_batch,
    random_rollout,
    sac,
    td3,
    td7,
    tensors,
)

CASES = {
    "rainbow": Case(rainbow, DISCRETE, random_batch),
    "td3": Case(td3, CONTINUOUS, random_batch),
    "td7": Case(td7, CONTINUOUS, random_batch),
    "sac": Case(sac, CONTINUOUS, random_batch),
    "flashsac": Case(flashsac, CONTINUOUS, random_batch),
    "a3c": Case(a3c, DISCRETE, random_rollout),
    "ppo": Case(ppo, CONTINUOUS, random_rollout),
}
every_algorithm = pytest.mark.parametrize("name", CASES)


def trained(name, env_steps, **changes):
    trainer = CASES[name].trainer(**changes)
    trainer.train(CASES[name].group(*range(6)), env_steps)
    return trainer


def assert_same_weights(first, second):
    assert_close(tensors(first), tensors(second))


@every_algorithm
def test_a_scheduled_rate_trains_as_the_constant_of_that_step_does(name):
    scheduled = trained(name, 75, lr=[[0, 0.04], [100, 0]])
    assert_same_weights(scheduled, trained(name, 75, lr=0.01))
    assert scheduled.report(0).metrics["lr"] == pytest.approx(0.01)


@every_algorithm
def test_recorded_updates_follow_the_schedules(name):
    schedules = {"lr": [[0, 0.02], [100, 0.001]]}
    if name in ("a3c", "ppo"):
        schedules |= {"entropy_weight": [[0, 0], [100, 2]], "gamma": [[0, 0.5], [100, 1]]}
    schedules |= {"target_entropy": [[0, 5], [100, -9]]} if name == "sac" else {}
    plain, recorded = (CASES[name].trainer(graph=graph, **schedules) for graph in (False, True))
    for env_steps in (0, 40, 100):
        for trainer in (plain, recorded):
            trainer.train(CASES[name].group(*range(6)), env_steps)
    assert_same_weights(plain, recorded)
    assert not recorded.report(0).warnings


@pytest.mark.parametrize(
    ("name", "key", "schedule", "constant", "others"),
    [
        ("a3c", "entropy_weight", [[0, 0], [100, 2]], 1.5, {}),
        ("ppo", "entropy_weight", [[0, 0], [100, 2]], 1.5, {}),
        ("a3c", "gamma", [[0, 0], [100, 1]], 0.75, {}),
        ("ppo", "gamma", [[0, 0], [100, 1]], 0.75, {}),
        ("sac", "target_entropy", [[0, -8], [100, 8]], 4, {}),
        ("sac", "initial_temperature", [[0, 1], [100, 0]], 0.25, {"learn_temperature": False}),
    ],
)
def test_entropy_and_the_discount_follow_their_schedules(name, key, schedule, constant, others):
    ours, expected = trained(name, 75, **{key: schedule}), trained(name, 75, **{key: constant}, **others)
    assert_close(ours.learner.acting_arrays(), expected.learner.acting_arrays())
    assert_close(ours.report(0).metrics, expected.report(0).metrics)


def test_the_critics_rate_stays_a_multiple_of_the_scheduled_one():
    learner = trained("ppo", 50, lr=[[0, 0.02], [100, 0]], critic_lr_scale=3, lr_decay_steps=10).learner
    assert [float(m.lr) for m in learner.modules() if isinstance(m, Adam)] == pytest.approx([0.01, 0.03])


@pytest.mark.parametrize(
    ("name", "key", "others"),
    [
        ("td3", "exploration_noise", {}),
        ("td3", "random_action_probability", {}),
        ("td7", "exploration_noise", {}),
        ("rainbow", "noisy_epsilon", {}),
        ("rainbow", "epsilon_end", {"noisy": False, "epsilon_steps": 1}),
    ],
)
def test_exploration_follows_its_schedule(name, key, others):
    def actions(value):
        config = CASES[name].make_config(**{key: value}, **others)
        return explore(policy_of(config, CASES[name].task, env_steps=75), 200)[0].tolist()

    assert actions([[0, 1], [100, 0]]) == actions(0.25) != actions(1.0)


@every_algorithm
@pytest.mark.parametrize("activation", ["tanh", "gelu"])
def test_the_activation_is_used_throughout_and_can_be_recorded(name, activation):
    with torch.profiler.profile() as profile:
        plain = trained(name, 0, activation=activation)
    used = {event.key.removeprefix("aten::").rstrip("_") for event in profile.key_averages()}
    assert activation in used and "elu" not in used
    assert "relu" not in used or name == "ppo"  # The penalty on a Gaussian's means has a ReLU of its own.
    assert_same_weights(plain, trained(name, 0, activation=activation, graph=True))


def test_ppo_stops_once_a_minibatch_has_moved_too_far():
    def optimiser_steps(target_kl):
        trainer = CASES["ppo"].trainer(epochs=20, minibatches=1, target_kl=target_kl)
        learner, rollout, seen = trainer.learner, to_tensors(random_rollout(CONTINUOUS, 0)), []
        rollout.extras["log_prob"] = learner.assess(rollout).log_prob.detach().view(6, 4)
        learner.capturer = lambda part, data: seen.append(result := part(data)) or result
        next_update(learner, rollout)
        return [float(metrics["kl"]) for metrics in seen[1:]]

    every = optimiser_steps(None)
    first_over = next(index for index, kl in enumerate(every) if kl > 1.5 * 0.02)
    assert optimiser_steps(0.02) == every[: first_over + 1] and 0 < first_over < 19


def test_the_margin_loss_is_zero_only_once_the_recorded_action_leads_by_the_margin():
    q = torch.tensor([[1.0, 2.0, 0.0], [1.0, 1.5, 0.0], [3.0, 2.0, 0.0]])
    assert_close(margin_loss(q, torch.tensor([1, 1, 2])), torch.tensor([0.0, 0.3, 3.8]))


@pytest.mark.parametrize(("name", "strength"), [("td3", 1 / 2.5), ("td7", 0.1)])
def test_cloning_adds_the_distance_to_the_recorded_action_in_units_of_q(name, strength):
    batch = to_tensors(random_batch(CONTINUOUS, 0))
    settings = {"policy_delay": 1, "lr": 1e-12, "cloning_weight": 2.0}
    learner = CASES[name].trainer(**settings).learner
    model, state = learner.model, batch.observation
    if name == "td3":
        q = learner.critics(state, action := model.actor(state))[:, 0]
    else:
        action = model.actor(state, zs := model.embeddings.zs(state))
        q = learner.critics(state, action, zs, model.embeddings.zsa(zs, action))
    expected = -q.mean() + 2 * strength * q.abs().mean() * (action - batch.action).square().mean()
    assert_close(next_update(learner, batch).metrics["actor_loss"], expected.detach())


@pytest.mark.parametrize("name", ["rainbow", "td3", "td7", "sac", "flashsac"])
def test_cloning_pulls_the_policy_to_the_recorded_actions(name):
    def distance(weight):
        case = CASES[name]
        trainer, group = case.trainer(cloning_weight=weight, graph=True), case.group(*[0] * 60)
        trainer.train(group._replace(action=np.ones_like(group.action), reward=group.reward - 3), 0)
        policy = policy_of(case.make_config(), case.task, trainer.learner)
        return np.abs(policy.act(random_batch(case.task, 0).observation) - 1).mean()

    assert distance(30.0) < 0.5 * distance(None)
