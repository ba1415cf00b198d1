"""With default settings, a task's units change nothing but rounding."""

import numpy as np
import pytest

import paceline
from paceline.platform.cli import main
from tests.support.commands import checkpoint, confirmed_return, rows, summary, train

CASES = [
    ("algo=rainbow",),
    ("algo=rainbow", "algo.categorical=false", "algo.actor_priorities=true"),
    ("algo=a3c", "algo.normalize_advantages=false"),
    ("algo=ppo",),
    ("algo=td3", "env=pendulum", "algo.prioritized=true"),
    ("algo=sac", "env=pendulum"),
    ("algo=td7", "env=pendulum"),
    ("algo=flashsac", "env=pendulum"),
]


def mean_over_updates(folder, key):
    """A row is written every second, so which updates it averages depends on the machine's speed."""
    trained = [row for row in rows(folder) if key in row]
    updates = np.diff([0, *(row["updates"] for row in trained)])
    return np.average([row[key] for row in trained], weights=updates)


@pytest.mark.parametrize("reward_scale", [2**-14, 2**14])
@pytest.mark.parametrize("case", CASES, ids=" ".join)
def test_units_that_are_powers_of_two_change_no_weight(tmp_path, case, reward_scale):
    scale = [2.0**-10, 2.0**10, 2.0**-3, 1.0][: 3 if "env=pendulum" in case else 4]
    units = f"env.wrappers=[{{name:tests.support.habits:Units,scale:{scale},reward_scale:{reward_scale}}}]"
    assert train(tmp_path / "plain", *case, "run.steps=400") == 0
    assert train(tmp_path / "other", *case, "run.steps=400", units) == 0
    plain, other = (checkpoint(tmp_path / name).read("policy")["arrays"] for name in ("plain", "other"))
    learned = [name for name in plain if not name.startswith(("inputs.", "rewards.", "reward_unit"))]
    for name in learned:
        np.testing.assert_allclose(other[name], plain[name], atol=1e-4, err_msg=name)
    value = "learner/value" if "policy.layers.0.bias" in learned else "learner/q"
    assert mean_over_updates(tmp_path / "other", value) / reward_scale == pytest.approx(
        mean_over_updates(tmp_path / "plain", value), rel=1e-2
    )


@pytest.mark.parametrize("algo", ["ppo", "rainbow"])
def test_cartpole_is_solved_far_from_zero_and_for_a_pittance(tmp_path, algo):
    units = {
        "name": "tests.support.habits:Units",
        "scale": [1e3, 1e-3, 1e3, 1],
        "shift": [5e3, 0.1, -5e3, 40],
    }
    settings = {"algo": algo, "env.wrappers": [units | {"reward_scale": 1e-4}], "run.target_return": 475e-4}
    paceline.train("CartPole-v1", settings | {"runtime": "inline", "run.dir": tmp_path})
    assert confirmed_return(tmp_path) >= 475e-4
    assert summary(tmp_path)["warnings"] == []


def test_rainbow_finds_a_prize_that_its_warm_up_never_saw(tmp_path):
    settings = (
        "env.id=tests.support.habits:LatePrize",
        "runtime=inline",
        "run.steps=3e4",
        "run.target_return=200",
    )
    assert main(["train", *settings, f"run.dir={tmp_path}"]) == 0
    assert (
        max(episode["return"] for episode in rows(tmp_path, "episodes") if episode["env_steps"] <= 1000) < 1
    )
    assert summary(tmp_path)["eval_return"] == pytest.approx(201)


@pytest.mark.parametrize("algo", ["a3c", "ppo"])
def test_a_goal_is_found_where_every_step_costs_the_same(tmp_path, algo):
    """A random policy hardly ever ends Acrobot, and one that has learned to stay put scores -500."""
    settings = {"algo": algo, "eval.every": 8000, "eval.episodes": 3, "run.steps": 200_000}
    run = {"runtime": "inline", "run.dir": tmp_path, "run.target_return": -150}
    paceline.train("Acrobot-v1", settings | run)
    assert confirmed_return(tmp_path) >= -150
    assert summary(tmp_path)["warnings"] == []
