"""Whole PPO iterations against a plain implementation."""

import pytest
import torch
from torch.distributions import Categorical, Independent, Normal

from paceline.learners.algorithms.ppo.learner import clipped_objective
from paceline.learners.common.learner import next_update
from paceline.learners.common.tensors import to_tensors
from tests.support.advantages import brute_force, chained
from tests.support.learning import (
    CONTINUOUS,
    DISCRETE,
    assert_close,
    descend,
    mlp,
    parameters_of,
    ppo,
    random_rollout,
)


def test_clipping_removes_only_the_incentive_to_move_further():
    ratio = torch.tensor([2, 2, 0.5, 0.5, 1.125], requires_grad=True)
    objective = clipped_objective(ratio, torch.tensor([4.0, -4, 4, -4, 4]), 0.25)
    assert objective.tolist() == [5, -8, 2, -3, 4.5]
    assert torch.autograd.grad(objective.sum(), ratio)[0].tolist() == [0, -4, 4, 0, 4]


def policy_in(parameters, states):
    outputs = mlp(parameters, "policy", states)
    if "distribution.log_std" in parameters:
        return Independent(Normal(outputs, parameters["distribution.log_std"].exp()), 1)
    return Categorical(logits=outputs)


@pytest.mark.parametrize("task", [DISCRETE, CONTINUOUS], ids=["categorical", "gaussian"])
def test_iterations_equal_the_reference(task):
    learner = ppo(normalize_advantages=True, lr=0.003).make_learner(task, 0, "cpu")
    parameters = parameters_of(learner.model)
    optimizer = torch.optim.Adam(parameters.values(), 0.003, eps=1e-5)
    generator = torch.Generator().set_state(learner.generator.get_state())
    for iteration in range(3):
        rollout = to_tensors(chained(random_rollout(task, iteration)))
        states, valid = rollout.observation["vector"], rollout.episode_step >= 0
        values = [mlp(parameters, "critic", s)[..., 0] for s in (states, rollout.next_observation["vector"])]
        advantage, target = brute_force("gae", rollout, *values, torch.ones(6, 4), 0.9, 0.7)
        advantage = (advantage - advantage[valid].mean()) / advantage[valid].std(correction=0)
        for _epoch in range(2):
            for half in torch.randn(24, generator=generator).argsort().split(12):
                rows = torch.isin(torch.arange(24), half).view(6, 4) & valid
                policy = policy_in(parameters, states[rows])
                ratio = (policy.log_prob(rollout.action[rows]) - rollout.extras["log_prob"][rows]).exp()
                gain = torch.where(advantage[rows] > 0, ratio.clamp(max=1.2), ratio.clamp(min=0.8))
                error = mlp(parameters, "critic", states[rows])[:, 0] - target[rows]
                descend(optimizer, (0.5 * error**2 - gain * advantage[rows] - 0.1 * policy.entropy()).mean())
        next_update(learner, rollout)
        assert_close(parameters_of(learner.model), parameters)
    assert learner.updates == 3
