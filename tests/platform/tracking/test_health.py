"""A run that is going wrong says so once, and a score is not owed to luck."""

import json

import numpy as np
import pytest

from paceline.core.random_policy import RandomPolicy
from paceline.core.task import MASK, VECTOR, Field, Task
from paceline.platform.cli import main
from tests.support.commands import FAULTY, ROOT, events, rows, summary, train


@pytest.mark.parametrize(
    ("overrides", "warning", "setting"),
    [
        (
            "algo.categorical=false algo.normalize_rewards=false algo.lr=3 "
            "algo.target_period=1 algo.hidden=[32,32] run.steps=3000",
            "values are diverging",
            "algo.lr",
        ),
        ("algo=ppo algo.lr=0.5 algo.batch_size=64 run.steps=1000", "one batch moved the policy", "algo.lr"),
        ("algo.v_min=-1 algo.v_max=1 run.steps=3000", "returns pile up at the edge", "algo.v_max"),
        (
            "env.id=MountainCar-v0 run.steps=2500",
            "the reward never varies: all 12 episodes",
            "env.training_wrappers",
        ),
        (
            "env.id=tests.support.habits:Steady env.kwargs.length=9999",
            "the reward never varies: all 208 steps",
            "env.",
        ),
        (
            "algo=sac env=pendulum algo.lr=1e-9 eval.every=1000 eval.episodes=10",
            "the best policy returns",
            "run.steps",
        ),
    ],
)
def test_trouble_is_named_once_with_a_setting_to_change(tmp_path, capsys, overrides, warning, setting):
    assert train(tmp_path, *overrides.split()) == 0
    assert capsys.readouterr().out.count(f"Warning: {warning}") == 1
    [text] = [text for text in summary(tmp_path)["warnings"] if text.lower().startswith(warning)]
    assert setting in text
    heading = warning.partition(":")[0].capitalize()
    assert f"## {heading}" in (ROOT / "docs/troubleshooting.md").read_text()


def test_warnings_reach_the_status_that_the_dashboard_reads(tmp_path):
    assert train(tmp_path, "algo=ppo", "algo.lr=0.5", "algo.batch_size=64", "run.steps=1000") == 0
    assert (
        json.loads((tmp_path / "status.json").read_text())["warnings"] == summary(tmp_path)["warnings"] != []
    )


@pytest.mark.parametrize(("preset", "steps"), [("a3c_cartpole", 40_000), ("td3_pendulum", 3000)])
def test_a_healthy_preset_raises_none_even_if_it_stops_short(tmp_path, preset, steps):
    limits = f"run.steps={steps}", "run.target_return=null", "eval.every=1e6"
    assert main(["train", f"experiment={preset}", "runtime=inline", *limits, f"run.dir={tmp_path}"]) == 0
    assert summary(tmp_path)["warnings"] == []


def test_random_play_keeps_to_the_mask_and_covers_the_rest():
    task = Task({VECTOR: Field((1,), "float32"), MASK: Field((5,), "uint8")}, 6, False, branches=(3, 2))
    observation = {MASK: np.tile([1, 0, 1, 0, 1], (300, 1))}
    actions = RandomPolicy(task, 0).decide(observation, {}, np.ones(300, bool), None).action
    assert (set(actions[:, 0]), set(actions[:, 1])) == ({0, 2}, {1})
    assert (actions[:, 2].min(), actions[:, 2].max()) == pytest.approx((-1, 1), abs=0.05)


def test_a_lucky_evaluation_does_not_end_the_run_or_become_its_score(tmp_path):
    lottery = f"env.id={FAULTY}:Lottery-v0", "eval.episodes=1", "eval.every=16", "run.target_return=1"
    refuted, scores = 0, set()
    for seed in range(24):
        folder = tmp_path / str(seed)
        assert train(folder, *lottery, "run.steps=240", f"seed={seed}") == 0
        confirmations = [row[key] for row in rows(folder) if (key := "eval/confirmation_return") in row]
        assert 1 not in confirmations[:-1]
        assert summary(folder)["env_steps"] == 240 or confirmations[-1] == 1
        refuted += confirmations.count(0)
        scores |= {summary(folder)["eval_return"]} if 1 in confirmations else set()
    assert refuted
    assert 0 in scores


def test_a_warning_outlasts_a_resume_until_the_policy_proves_it_wrong(tmp_path):
    task = f"env.id={FAULTY}:Plain-v0", "eval.every=1000", "run.resume=true"
    assert train(tmp_path, *task, "algo.lr=0.02", "eval.max_steps=5") == 0
    [cut] = [text for text in summary(tmp_path)["warnings"] if "were cut" in text]
    assert train(tmp_path, *task, "algo.lr=0.02", "env.kwargs.other=1", "run.steps=400") == 0
    assert summary(tmp_path)["warnings"] == [cut]
    assert json.loads((tmp_path / "status.json").read_text())["warnings"] == [cut]

    flat = "env.id=tests.support.known_answers:Sign", "algo.gamma=0", "algo.lr=0.02", *task[1:]
    assert train(tmp_path / "flat", *flat, "env.kwargs.pay=0") == 0
    assert len(summary(tmp_path / "flat")["warnings"]) == 2
    assert train(tmp_path / "flat", *flat, "run.steps=1500") == 0
    assert summary(tmp_path / "flat")["warnings"] == []


def test_a_warning_that_only_a_killed_commands_status_holds_is_kept_and_taken_back_by_its_topic(tmp_path):
    task = "env.id=tests.support.known_answers:Sign", "run.resume=true"
    assert train(tmp_path, *task) == 0
    (tmp_path / "summary.json").unlink()
    told = {
        "warnings": ["Other words.", "The reward never varies."],
        "warning_topics": ["flat reward", "own"],
    }
    status = json.loads((tmp_path / "status.json").read_text())
    assert status["warning_topics"] == []
    (tmp_path / "status.json").write_text(json.dumps(status | told))
    assert train(tmp_path, *task, "run.steps=300") == 0
    assert (summary(tmp_path)["warnings"], summary(tmp_path)["warning_topics"]) == (
        told["warnings"][1:],
        ["own"],
    )


def test_a_policy_that_is_perfect_from_the_start_gets_no_warning(tmp_path):
    task = "env.id=tests.support.known_answers:Sign", "algo.gamma=0", "algo.noisy=false", "eval.every=1000"
    greedy = "algo.epsilon_end=[[0,0],[1,0]]", "algo.lr=1e-6"
    assert train(tmp_path / "first", *task, "algo.lr=0.02", "run.steps=1500") == 0
    assert (
        train(tmp_path / "next", *task, *greedy, f"run.init_from={tmp_path / 'first'}", "run.steps=400") == 0
    )
    assert {episode["return"] for episode in rows(tmp_path / "next", "episodes")} == {10}
    assert summary(tmp_path / "next")["warnings"] == []


def test_a_resume_that_finds_nothing_says_so(tmp_path):
    assert train(tmp_path, "run.resume=true") == 0
    assert "from the start, since it holds no checkpoint to resume" in events(tmp_path)
