"""How a run chooses its policy, and whether its score can be believed."""

import json

import numpy as np
import pytest
from scipy import stats

import paceline
from paceline.core.intervals import mean_interval
from paceline.platform.storage.checkpoints import Checkpoints
from tests.support.commands import confirmed_return, rows, summary, train

LUCKY = "env.id=tests.support.mishaps:LuckyStarts", "algo=a3c", "eval.every=16"


def curve(folder):
    return [row["eval/return"] for row in rows(folder) if "eval/return" in row]


def best(folder):
    return Checkpoints(folder, pytest.fail).best()


def test_the_interval_is_students():
    values = [3.0, 1.0, 4.0, 1.0, 5.0]
    assert mean_interval(values) == pytest.approx(stats.t.interval(0.95, 4, 2.8, stats.sem(values)))
    assert mean_interval([3.0]) is None


def test_the_interval_holds_the_chosen_policys_true_mean_where_starts_dominate(tmp_path):
    held, errors = 0, []
    for seed in range(40):
        folder = tmp_path / str(seed)
        assert train(folder, *LUCKY, "eval.episodes=10", f"seed={seed}") == 0
        truth = paceline.load(folder).act(np.zeros(1, np.float32))
        low, high = summary(folder)["eval_interval"]
        held += low <= truth <= high
        errors.append(summary(folder)["eval_return"] - truth)
        assert summary(folder)["eval_return"] not in curve(folder)
    assert held >= 34
    assert abs(np.mean(errors)) < 3 * 100 / np.sqrt(400)  # The best of 13 draws would be 53 too high.


@pytest.mark.parametrize("own_generator", [True, False])
def test_candidates_meet_the_same_starts_and_a_tie_goes_to_the_later(tmp_path, own_generator):
    kwargs = f"env.kwargs={{own_generator:{own_generator},pay:0}}"
    assert train(tmp_path, *LUCKY, kwargs, "eval.episodes=13") == 0
    assert len(curve(tmp_path)) == 13
    assert len(set(curve(tmp_path))) == 1
    assert summary(tmp_path)["best_step"] == summary(tmp_path)["env_steps"]
    assert summary(tmp_path)["eval_return"] != curve(tmp_path)[0]


def test_hard_common_starts_do_not_keep_a_run_from_its_target(tmp_path):
    """Every policy's true mean is 0, which is above the target, and seeds differ in their luck."""
    settings = *LUCKY, "env.kwargs.pay=0", "eval.episodes=10", "run.target_return=-15", "run.steps=1100"
    ended_though_unlucky = 0
    for seed in range(12):
        folder = tmp_path / str(seed)
        assert train(folder, *settings, f"seed={seed}") == 0
        if curve(folder)[0] < -15 and summary(folder)["env_steps"] < 1100:
            assert confirmed_return(folder) >= -15
            ended_though_unlucky += 1
    assert ended_though_unlucky


def test_a_few_good_fresh_starts_do_not_outweigh_a_flaw_that_a_common_start_has_shown(tmp_path):
    """With one bad episode, the interval begins at 0.71 over 15 episodes, 0.83 over 25 and 0.906 over 45."""
    flawed = "env.id=tests.support.mishaps:OneBadStart", "+env.eval_kwargs.evaluated=true", "eval.episodes=5"
    assert train(tmp_path, *LUCKY, *flawed, "run.target_return=0.9") == 0
    assert curve(tmp_path) == pytest.approx([0.72] * 8)
    assert confirmed_return(tmp_path) == 1


def test_a_best_from_other_starts_is_evaluated_again_before_it_is_compared(tmp_path):
    settings = *LUCKY, "env.kwargs.pay=0"
    assert train(tmp_path, *settings) == 0
    path = best(tmp_path).path / "manifest.json"
    lucky = {"eval_return": 1e6, "measure": 1e6, "starts": None}
    path.write_text(json.dumps(json.loads(path.read_text()) | lucky))
    assert train(tmp_path, *settings, "run.resume=true", "run.steps=240") == 0
    assert (summary(tmp_path)["best_step"], best(tmp_path).manifest["measure"]) == (240, curve(tmp_path)[-1])


def test_a_run_that_is_started_again_evaluates_nothing_and_keeps_its_score(tmp_path):
    assert train(tmp_path, *LUCKY) == 0
    before = summary(tmp_path)["eval_interval"], curve(tmp_path)
    assert train(tmp_path, *LUCKY, "run.resume=true") == 0
    assert (summary(tmp_path)["eval_interval"], curve(tmp_path)) == before


def test_a_best_that_other_code_judged_is_judged_and_scored_again(tmp_path):
    assert train(tmp_path, *LUCKY) == 0
    before = summary(tmp_path)
    assert (tmp_path / "code.txt").read_text().strip() == before["code"]
    path = best(tmp_path).path / "manifest.json"
    other = {"code": "other", "measure": 1e6, "score": {"return": 1e6}}
    path.write_text(json.dumps(json.loads(path.read_text()) | other))
    assert train(tmp_path, *LUCKY, "run.resume=true") == 0
    assert summary(tmp_path)["eval_return"] == before["eval_return"]
    assert (best(tmp_path).manifest["code"], best(tmp_path).manifest["measure"]) == (
        before["code"],
        max(curve(tmp_path)),
    )


def test_one_policy_in_a_zero_sum_game_ends_with_its_last_weights_and_no_warning(tmp_path):
    game = "env.id=tests.support.games:Duel", "algo=a3c", "algo.self_play=false"
    assert train(tmp_path, *game, "eval.every=64", "run.steps=600") == 0
    assert set(curve(tmp_path)) == {0}
    assert summary(tmp_path)["best_step"] == summary(tmp_path)["env_steps"]
    assert summary(tmp_path)["warnings"] == []
