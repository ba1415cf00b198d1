"""Runs with `algo.limits`: what they learn, which policy they choose, and what they say of it."""

import json

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import paceline
from paceline.platform.cli import main
from tests.support.commands import ROOT, TINY, checkpoint, events, rows, summary, train
from tests.support.known_limits import Effort, Offers

OFFERS = "env.id=tests.support.known_limits:Offers"
QUICK = {"runtime": "inline", "algo.hidden": [32, 32], "algo.lr": 3e-3, "eval.episodes": 2}


class Fixed(gym.Env):
    """Pays 1 and costs `cost` with the chance `chance`, in one step, whatever the action."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def __init__(self, cost=1.0, chance=1.0):
        self.cost, self.chance = cost, chance

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        cost = self.cost * (self.np_random.random() < self.chance)
        return np.zeros(1, np.float32), 1.0, True, False, {"cost": cost}


FIXED = f"env.id={__name__}:Fixed", "eval.every=100", "run.target_return=1"


def test_ppo_finds_the_best_choices_within_two_limits_of_which_one_binds(tmp_path):
    settings = {"algo": "ppo", "algo.batch_size": 256, "algo.limits": {"cost": 6.5e4, "used.any": 4}}
    settings |= {"env.kwargs": {"reward_unit": 1e-3, "cost_unit": 1e4}, "run.steps": 20_000}
    result = paceline.train(Offers, QUICK | settings | {"run.dir": tmp_path})
    assert result.eval_return == pytest.approx(1e-3 * Offers.best_return(6.5)) and result.kept_limits
    assert summary(tmp_path)["eval_stats"]["total.cost"] == 4e4 and rows(tmp_path)[-1]["multiplier/cost"] > 0


def test_td3_spends_its_budget_where_it_pays_most(tmp_path):
    settings = {"algo": "td3", "algo.batch_size": 64, "replay.ratio": 32, "algo.limits": {"cost": 1e-3}}
    settings |= {"env.kwargs": {"reward_unit": 1e3, "cost_unit": 1e-3}, "run.steps": 6_000}
    result = paceline.train(Effort, QUICK | settings | {"run.dir": tmp_path})
    assert result.eval_return > 0.95e3 * Effort.best_return(1) and result.kept_limits
    assert summary(tmp_path)["eval_stats"]["total.cost"] <= 1.02e-3


def test_a_target_ends_a_run_only_within_its_limits(tmp_path, capsys):
    assert train(tmp_path / "kept", *FIXED, "algo.limits={cost:1}", "run.steps=400") == 0
    assert summary(tmp_path / "kept")["kept_limits"] and summary(tmp_path / "kept")["env_steps"] < 200
    assert train(tmp_path / "broken", *FIXED, "algo.limits={cost:0.5}", "run.steps=400") == 0
    ending = summary(tmp_path / "broken")
    assert (ending["kept_limits"], ending["env_steps"]) == (False, 400)
    told = "The chosen one is the nearest, with a mean total.cost of 1 against a budget of 0.5."
    assert told in capsys.readouterr().out and any(told in warning for warning in ending["warnings"])
    assert train(tmp_path / "broken", *FIXED, "algo.limits={cost:2}", "run.steps=600", "run.resume=true") == 0
    assert (
        summary(tmp_path / "broken")["kept_limits"]
        and "limits" not in summary(tmp_path / "broken")["warning_topics"]
    )


@pytest.mark.parametrize("hidden", ["env.kwargs.chance=0.1", "env.randomize={chance:[0.5,1]}"])
def test_a_cost_that_the_common_starts_miss_is_found_on_fresh_ones(tmp_path, hidden):
    settings = *FIXED, "env.kwargs.chance=0.0", hidden, "algo.limits={cost:0}", "eval.episodes=4"
    assert train(tmp_path, *settings) == 0
    assert {row["eval/total.cost"] for row in rows(tmp_path) if "eval/return" in row} == {0}
    assert (summary(tmp_path)["kept_limits"], summary(tmp_path)["env_steps"]) == (False, 208)


@pytest.mark.parametrize("steps", [100, 5_000])
def test_a_cost_that_info_never_has_is_refused(tmp_path, capsys, steps):
    assert train(tmp_path, OFFERS, "algo.limits={cots:1}", f"run.steps={steps}", "replay.ratio=0.1") == 2
    said = capsys.readouterr().err
    assert "algo.limits names 'cots', which no step's info has had" in said and "info: cost, used.any" in said
    assert summary(tmp_path)["env_steps"] < 2_100


@pytest.mark.parametrize(
    "settings", [["eval.every=300", "replay.ratio=7"], ["eval.every=null", "algo=ppo", "algo.epochs=1"]]
)
def test_a_run_resumes_exactly_with_its_multiplier(tmp_path, settings):
    settings = OFFERS, "algo.limits={cost:-1}", *settings
    assert train(tmp_path / "whole", *settings, "run.steps=700") == 0
    for steps in (256, 330, 700):
        assert train(tmp_path / "parts", *settings, f"run.steps={steps}", "run.resume=true") == 0
    whole, parts = (checkpoint(tmp_path / name) for name in ("whole", "parts"))
    multiplier = whole.manifest["progress"]["multipliers"]["cost"]
    assert multiplier["errors"] == 5 and parts.manifest["progress"]["multipliers"]["cost"] == multiplier
    np.testing.assert_equal(whole.read("policy")["arrays"], parts.read("policy")["arrays"])


def test_a_resumed_run_can_gain_and_lose_a_limit(tmp_path):
    for steps, limits in (200, "{}"), (500, "{cost:-1}"), (700, "{}"):
        assert train(tmp_path, OFFERS, f"algo.limits={limits}", f"run.steps={steps}", "run.resume=true") == 0
        assert ("multiplier/cost" in rows(tmp_path)[-1]) == (steps == 500)
    assert events(tmp_path).count("holds returns for another limits") == 2


def test_optuna_ranks_a_job_within_its_limits_first_and_else_the_nearest(tmp_path, capsys):
    def best_of(costs):
        grid = (
            "hydra/sweeper=optuna",
            "hydra/sweeper/sampler=grid",
            f"env.kwargs.cost={costs}",
            "run.steps=48",
        )
        settings = *TINY, *FIXED[:2], "algo.limits={cost:2}", *grid, f"run.dir={tmp_path / costs[0]}"
        assert main(["train", "runtime=inline", "-m", *settings]) == 0
        return (tmp_path / costs[0] / "optimization_results.yaml").read_text()

    assert "env.kwargs.cost: 1\nbest_value: 1.0" in best_of("3,1")
    assert "No job kept algo.limits" in (text := best_of("4,3")) and "env.kwargs.cost: 3" in text


def test_the_reactor_stays_cool_in_a_short_form_of_the_guide(tmp_path, monkeypatch, capfd):
    monkeypatch.syspath_prepend(ROOT / "examples")
    guide = (
        "algo=ppo",
        "env.id=reactor:Reactor",
        "algo.limits={cost:0}",
        "env.randomize={heat_transfer:[42500,52500]}",
    )
    assert " ".join(guide).replace("'", "") in (ROOT / "docs/budgets.md").read_text().replace("'", "")
    short = "runtime=inline", "run.steps=150000", "eval.episodes=4", f"run.dir={tmp_path}"
    assert main(["train", *guide, *short]) == 0
    capfd.readouterr()
    plants = "-m", "env.kwargs.heat_transfer=50000,45000", "--baseline", "reactor:PI"
    assert main(["eval", str(tmp_path), "--json", "--episodes", "50", *plants]) == 0
    clean, fouled = json.loads(capfd.readouterr().out)

    def too_hot(player):
        return np.count_nonzero(player["per_episode"]["total.cost"])

    assert too_hot(clean) <= 1 and clean["mean_return"] >= clean["baseline"]["mean_return"]
    assert too_hot(fouled) < too_hot(fouled["baseline"]) and fouled["baseline"]["difference"] > 0
