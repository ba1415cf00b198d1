"""TD7's loss and target range by hand, and whole updates against a plain implementation."""

import pytest
import torch
from torch import tensor
from torch.nn.functional import elu, huber_loss, linear, mse_loss

from paceline.learners.algorithms.td7.learner import TargetRange, loss_adjusted
from paceline.learners.algorithms.td7.networks import Head, average_l1_norm
from paceline.learners.common.learner import next_update
from paceline.learners.common.networks import MLP
from paceline.learners.common.tensors import to_tensors
from tests.support.learning import (
    CONTINUOUS,
    assert_close,
    descend,
    parameters_of,
    policy_of,
    random_batch,
    td7,
)


def test_each_row_is_divided_by_its_mean_size():
    assert average_l1_norm(tensor([[1.0, -3], [0, 0]])).tolist() == [[0.5, -1.5], [0, 0]]


@pytest.mark.parametrize("inputs", [2, 7])
def test_a_head_equals_an_mlp_of_its_joined_parts_for_few_inputs_and_for_many(inputs):
    torch.manual_seed(0)
    head, project = Head([24, 5, 3]), torch.nn.Linear(inputs, 8)
    x, embeddings = torch.randn(6, inputs, requires_grad=True), torch.randn(2, 6, 8)
    joined = torch.cat([norm(project(x)), *embeddings], 1)
    results = [
        [y, *torch.autograd.grad(y.square().sum(), [x, *head.parameters(), *project.parameters()])]
        for y in (head(x, project, *embeddings), MLP.forward(head, joined))
    ]
    assert_close(*results)


def test_the_loss_is_huber_and_a_priority_is_the_larger_error_but_at_least_one():
    loss, priorities = loss_adjusted(tensor([[1.5, 2.5], [0, 7]]), tensor([2.0, 4]))
    assert loss == (0.125 + 0.125 + 3.5 + 2.5) / 2
    assert priorities.tolist() == [1, 4]


def test_values_are_kept_within_the_targets_seen_by_the_last_copy():
    bounds, values = TargetRange(), tensor([-9.0, 1, 9])
    bounds.include(tensor([-2, 3, torch.nan, torch.inf]))
    assert bounds(values).tolist() == [0, 0, 0]
    bounds.follow()
    bounds.include(tensor([-5.0, 1]))
    assert bounds(values).tolist() == [-2, 1, 3]
    bounds.follow()
    assert bounds(values).tolist() == [-5, 1, 3]


def layer(weights, name, *inputs):
    return linear(torch.cat(inputs, 1), weights[f"{name}.weight"], weights[f"{name}.bias"])


def three_layers(weights, name, activation, *inputs):
    x = activation(layer(weights, f"{name}.layers.0", *inputs))
    return layer(weights, f"{name}.layers.2", activation(layer(weights, f"{name}.layers.1", x)))


def norm(x):
    return x * x.shape[1] / x.norm(1, dim=1, keepdim=True)


def f(embeddings, s):
    return norm(three_layers(embeddings, "f", elu, s))


def g(embeddings, s, a):
    return three_layers(embeddings, "g", elu, f(embeddings, s), a)


def pi(actor, embeddings, s):
    return three_layers(
        actor, "head", torch.relu, norm(layer(actor, "projection", s)), f(embeddings, s)
    ).tanh()


def both_q(critics, embeddings, s, a):
    for i in range(2):
        inputs = norm(layer(critics, f"projections.{i}", s, a)), g(embeddings, s, a), f(embeddings, s)
        yield three_layers(critics, f"heads.{i}", elu, *inputs)[:, 0]


def frozen(weights):
    return {name: value.detach().clone() for name, value in weights.items()}


@pytest.mark.parametrize(("delay", "period"), [(1, 2), (2, 3)])
def test_updates_and_actions_equal_the_reference(delay, period):
    config = td7(policy_delay=delay, target_period=period)
    learner = config.make_learner(CONTINUOUS, 0, "cpu")
    trained = embeddings, actor, critics = [
        parameters_of(network) for network in (learner.embeddings, learner.model.actor, learner.critics)
    ]
    embedding_adam, actor_adam, critic_adam = (torch.optim.Adam(p.values(), 0.01) for p in trained)
    fixed, older, target_actor, target_critics = map(frozen, [embeddings, *trained])
    generator = torch.Generator().set_state(learner.generator.get_state())
    seen, allowed, clamped = [0.0], (0, 0), set()
    for step in range(1, 11):
        batch = to_tensors(random_batch(CONTINUOUS, step))
        # Early rewards are small, so that the range of targets binds for some values and not for others.
        batch = batch._replace(reward=batch.reward * (0.1 if step <= period else 1))
        s, a, following = batch.observation["vector"], batch.action, batch.next_observation["vector"]
        descend(embedding_adam, mse_loss(g(embeddings, s, a), f(embeddings, following).detach()))
        noise = (0.8 * torch.randn(16, 2, generator=generator)).clamp(-0.9, 0.9)
        next_action = (pi(target_actor, older, following) + noise).clamp(-1, 1)
        next_q = torch.minimum(*both_q(target_critics, older, following, next_action))
        target = batch.reward + batch.discount * next_q.clamp(*allowed)
        clamped.update((next_q != next_q.clamp(*allowed)).tolist())
        seen += target.tolist()
        first, second = both_q(critics, fixed, s, a)
        loss = huber_loss(first, target) + huber_loss(second, target)
        descend(critic_adam, loss)
        if step % delay == 0:
            descend(actor_adam, -sum(both_q(critics, fixed, s, pi(actor, fixed, s))).mean() / 2)
        if step % period == 0:
            older, fixed, target_actor, target_critics = map(frozen, [fixed, *trained])
            allowed = min(seen), max(seen)

        update = next_update(learner, batch)
        assert_close(update.metrics["critic_loss"], loss)
        assert_close(
            update.priorities, torch.maximum((first - target).abs(), (second - target).abs()).clamp(1)
        )
        pairs = [
            (learner.embeddings, embeddings),
            (learner.model.embeddings, fixed),
            (learner.target_embeddings, older),
            (learner.model.actor, actor),
            (learner.target_actor.network, target_actor),
            (learner.critics, critics),
            (learner.target_critics.network, target_critics),
        ]
        for network, expected in pairs:
            assert_close(parameters_of(network), expected)
    assert clamped == {True, False}
    action = policy_of(config, CONTINUOUS, learner).act({"vector": s.numpy()})
    assert_close(torch.from_numpy(action), pi(actor, fixed, s))


def test_values_and_their_bounds_stay_put_when_the_unit_of_reward_moves():
    learner = td7(normalize_rewards=True).make_learner(CONTINUOUS, 0, "cpu")
    batch = to_tensors(random_batch(CONTINUOUS, 0))
    learner.prepare(batch, 0)
    for _ in range(4):
        next_update(learner, batch)

    def in_users_units():
        networks, fixed = (
            (learner.critics, learner.target_critics.network),
            parameters_of(learner.model.embeddings),
        )
        q = [
            q
            for n in networks
            for q in both_q(parameters_of(n), fixed, batch.observation["vector"], batch.action)
        ]
        return [value * learner.rewards.unit for value in (*q, *learner.target_range.buffers())]

    before, unit = in_users_units(), learner.rewards.unit.item()
    learner.prepare(batch._replace(reward=1000 * batch.reward), 0)
    assert learner.rewards.unit == pytest.approx(1000 * unit, rel=1e-4)
    assert_close(in_users_units(), before)
