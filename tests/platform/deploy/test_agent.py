"""What a loaded agent tells of its choices, and how it refuses a bad observation."""

import numpy as np
import pytest
from scipy.stats import chisquare

import paceline
from tests.support.commands import train
from tests.support.own_problems import HERE

SEEN = np.float32([0.1, -0.5, 0.05, 0.3])


def trained(folder, *overrides, **options):
    assert train(folder, *overrides) == 0
    return paceline.load(folder, **options)


def test_sampled_actions_follow_the_probabilities_and_the_seed(tmp_path):
    agent = trained(tmp_path, "algo=ppo", "algo.lr=1e-2", seed=1)
    probabilities, batch = agent.probabilities(SEEN), np.tile(SEEN, (4000, 1))
    assert agent.act(SEEN) == probabilities.argmax() and agent.probabilities(batch).shape == (4000, 2)
    actions = agent.act(batch, stochastic=True)
    assert chisquare(np.bincount(actions), 4000 * probabilities, sum_check=False).pvalue > 0.001
    assert (actions == paceline.load(tmp_path, seed=1).act(batch, stochastic=True)).all()


@pytest.mark.parametrize("algo", ["td3", "sac"])
def test_continuous_samples_vary_within_the_bounds(tmp_path, algo):
    agent = trained(tmp_path, f"algo={algo}", "env=pendulum")
    actions = agent.act(np.tile(SEEN[:3], (100, 1)), stochastic=True)
    assert actions.std() > 0.05 and np.abs(actions).max() <= 2
    for explain in (agent.values, agent.probabilities):
        with pytest.raises(paceline.UsageError, match=f"has no {explain.__name__}"):
            explain(SEEN[:3])


@pytest.mark.parametrize("algo", ["rainbow", "ppo"])
def test_values_are_in_the_users_units(tmp_path, algo):
    settings = f"algo={algo}", f"env.id={HERE}:Dial", "env.kwargs.level=5000", "algo.gamma=0", "algo.lr=1e-2"
    settings += ("algo.noisy_epsilon=1",) if algo == "rainbow" else ()
    agent = trained(tmp_path, *settings, "run.steps=3000", "algo.batch_size=32")
    assert agent.values([0.5]) == pytest.approx([5000, 5000] if algo == "rainbow" else 5000, rel=0.1)


@pytest.mark.parametrize("algo", ["rainbow", "ppo"])
def test_asking_leaves_the_memory_alone_and_explains_the_next_action(tmp_path, algo):
    asked = trained(tmp_path, f"algo={algo}", "algo.recurrent=gru", "env.frame_stack=2", "algo.batch_size=64")
    plain = paceline.load(tmp_path)
    for observation in np.random.default_rng(0).normal(size=(6, 4)):
        scores = (asked.values if algo == "rainbow" else asked.probabilities)(observation, reward=1)
        assert scores.argmax() == asked.act(observation, reward=1) == plain.act(observation, reward=1)
    np.testing.assert_equal(asked.values(SEEN), plain.values(SEEN))


def test_a_bad_observation_is_named_and_forgotten(tmp_path):
    agent = trained(tmp_path, f"env.id={HERE}:Line", "env.frame_stack=2")
    good = {"observation": [1.0], "achieved_goal": [2.0], "desired_goal": [3.0]}
    agent.act(good)
    before = agent.values(good)
    for observation, words in (
        ({"observation": [1.0], "desired_goal": [3.0]}, "lacks 'achieved_goal'"),
        (good | {"desired_goal": [np.nan]}, r"NaN in 'desired_goal' at \[0\]"),
        (good | {"desired_goal": [None]}, "NaN in 'desired_goal'"),
        (good | {"observation": [1e300]}, "1e.300 in 'observation'"),
        (good | {"observation": ["high"]}, "'observation' is not an array of numbers"),
        ({name: [row, [-np.inf]] for name, row in good.items()}, r"-inf in 'achieved_goal' at \[1, 0\]"),
    ):
        with pytest.raises(paceline.UsageError, match=words):
            agent.act(observation)
    np.testing.assert_equal(agent.values(good), before)
