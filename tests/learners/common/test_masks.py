"""Action masks in acting, in targets and in the dueling head."""

import numpy as np
import pytest
import torch

from paceline.core.protocols import Explorer
from paceline.learners.common.learner import next_update
from paceline.learners.common.tensors import to_tensors
from tests.support.learning import MASKED, a3c, assert_close, policy_of, ppo, rainbow, random_batch


@pytest.mark.parametrize(
    ("config", "version"),
    [(rainbow(), 0), (rainbow(), 1), (rainbow(noisy=False), 1), (a3c(), 1), (ppo(), 1)],
    ids=["warm-up", "noisy", "epsilon", "a3c", "ppo"],
)
def test_a_masked_action_is_never_taken(config, version):
    policy = policy_of(config, MASKED, version=version)
    observation, rows = random_batch(MASKED, 0, size=3000).observation, np.arange(3000)
    explored, _ = policy.explore(observation, Explorer(np.random.default_rng(0), np.zeros(3000)))
    assert observation["mask"][rows, explored].all() and set(explored) == {0, 1, 2}
    assert observation["mask"][rows, policy.act(observation)].all()


@pytest.mark.parametrize("changes", [{}, {"double": False}, {"categorical": False}, {"dueling": False}])
def test_a_forbidden_actions_value_reaches_neither_target_nor_dueling_mean(changes):
    batch = to_tensors(random_batch(MASKED, 0))
    batch.action[:] = batch.action.clamp(max=1)
    for observation in (batch.observation, batch.next_observation):
        observation["mask"][:] = torch.tensor([1, 1, 0])
    plain, tempted = (rainbow(**changes).make_learner(MASKED, 0, "cpu") for _ in range(2))
    for network in (tempted.model.network, tempted.target.network):
        network.advantage.output.bias.data[-1] += 50  # the last action now looks by far the best
    assert_close(next_update(tempted, batch).priorities, next_update(plain, batch).priorities)


def test_a_last_observation_that_allows_nothing_is_valued_as_if_unmasked():
    priorities = []
    for allowed in (0, 1):
        batch = to_tensors(random_batch(MASKED, 0))
        batch.next_observation["mask"][:] = allowed
        priorities.append(next_update(rainbow().make_learner(MASKED, 0, "cpu"), batch).priorities)
    assert_close(*priorities)


def test_probabilities_and_entropy_are_those_of_the_allowed_actions():
    model = a3c().make_learner(MASKED, 0, "cpu").model
    last = model.policy.layers[-1]
    last.weight.data[:], last.bias.data[:] = 0, torch.tensor([1.0, 5, 3]).log()
    observation = {
        "vector": torch.zeros(2, 4),
        "mask": torch.tensor([[1, 0, 1], [0, 0, 0]], dtype=torch.uint8),
    }
    now = model.assess(observation, torch.tensor([2, 0]))
    assert now.log_prob[0].exp().item() == pytest.approx(0.75)
    assert now.entropy[0].item() == pytest.approx(-0.25 * np.log(0.25) - 0.75 * np.log(0.75))
    (now.log_prob + now.entropy)[0].backward()
    assert last.bias.grad.isfinite().all() and last.bias.grad[1] == 0
    assert now.log_prob[1].isfinite()  # an autoreset row may allow nothing
