"""Whole TD3 updates against a plain implementation of the paper's Algorithm 1."""

import pytest
import torch

from paceline.learners.common.learner import next_update
from paceline.learners.common.tensors import to_tensors
from tests.support.learning import (
    CONTINUOUS,
    assert_close,
    both_q,
    descend,
    mlp,
    parameters_of,
    random_batch,
    td3,
)


def act(actor, state):
    return mlp(actor, "head", state).tanh()


@pytest.mark.parametrize("delay", [1, 2, 3])
def test_updates_equal_the_reference(delay):
    learner = td3(policy_delay=delay).make_learner(CONTINUOUS, 0, "cpu")
    actor, critics, target_actor, target_critics = map(
        parameters_of, [learner.model.actor, learner.critics] * 2
    )
    actor_adam, critic_adam = (torch.optim.Adam(p.values(), 0.01) for p in (actor, critics))
    generator = torch.Generator().set_state(learner.generator.get_state())
    for step in range(1, 8):
        batch = to_tensors(random_batch(CONTINUOUS, step))
        state, following = batch.observation["vector"], batch.next_observation["vector"]
        with torch.no_grad():
            noise = (0.8 * torch.randn(16, 2, generator=generator)).clamp(-0.9, 0.9)
            next_action = (act(target_actor, following) + noise).clamp(-1, 1)
            next_q = torch.minimum(*both_q(target_critics, following, next_action))
        errors = [q - batch.reward - batch.discount * next_q for q in both_q(critics, state, batch.action)]
        loss = sum((batch.weight * error**2).mean() for error in errors)
        descend(critic_adam, loss)
        if step % delay == 0:
            descend(actor_adam, -next(both_q(critics, state, act(actor, state))).mean())
            for target, online in ((target_actor, actor), (target_critics, critics)):
                target.update({name: 0.3 * online[name] + 0.7 * target[name] for name in target})

        update = next_update(learner, batch)
        assert_close(update.metrics["critic_loss"], loss)
        assert_close(update.priorities, (errors[0].abs() + errors[1].abs()) / 2)
        networks = (
            learner.model.actor,
            learner.critics,
            learner.target_actor.network,
            learner.target_critics.network,
        )
        assert_close([parameters_of(n) for n in networks], [actor, critics, target_actor, target_critics])


def test_the_two_critics_start_apart():
    critics = td3().make_learner(CONTINUOUS, 0, "cpu").critics
    first, second = critics({"vector": torch.ones(1, 4)}, torch.ones(1, 2))[0]
    assert first != second
