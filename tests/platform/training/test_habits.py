"""Environments as people write them give the returns that their authors expect."""

import collections
import json
from pathlib import Path

import numpy as np
import pytest

import paceline
from paceline.core.arguments import for_json, revive, storable
from paceline.platform.cli import main
from tests.support.commands import TINY_SETTINGS, checkpoint, confirmed_return, events, rows, summary, train

RESUME = "run.resume=true"


def habit(name):
    return f"env.id=tests.support.habits:{name}"


def returns(folder):
    return {episode["return"] for episode in rows(folder, "episodes")}


def evaluated(folder, capsys, *overrides):
    capsys.readouterr()
    assert main(["eval", str(folder), "--json", *overrides]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(
    ("name", "kwargs", "expected"),
    [
        ("PopsItsOptions", "{options:{pay:5}}", 5),
        ("LooksUpPrices", "{prices:{0:5,1:7}}", 5),
        ("LimitsItself", "{max_episode_steps:20}", 20),
        ("GivesArrays", "{length:5}", 5),
        ("OldRandom", "{length:5}", 5),
        ("OpenRange", "{length:25}", 25),
        ("NanAtEnd", "{length:3}", -98),
        ("WithMission", "{length:2}", 2),
    ],
)
def test_the_return_is_right_in_training_after_a_resume_and_in_eval(tmp_path, capsys, name, kwargs, expected):
    settings = habit(name), f"env.kwargs={kwargs}", "eval.every=100"
    assert train(tmp_path, *settings) == 0
    again = (
        "--config-dir",
        tmp_path,
        "--config-name",
        "config",
        f"run.dir={tmp_path}",
        RESUME,
        "run.steps=400",
    )
    assert main(["train", *map(str, again)]) == 0
    assert returns(tmp_path) == {expected} == {summary(tmp_path)["eval_return"]}
    assert evaluated(tmp_path, capsys)["mean_return"] == expected
    assert not any(
        row.get("actors/nan_steps") or row.get("learner/skipped_updates") for row in rows(tmp_path)
    )
    assert "new ones begin" not in events(tmp_path)
    assert "kwargs" not in events(tmp_path)


@pytest.mark.parametrize(
    ("name", "kwargs", "expected"),
    [
        ("LooksUpPrices", {"prices": {0: 5, (1, 2): 2}}, 7),
        ("ComparesItsGoal", {"goal": (1, 1), "weights": np.array([[1, 2]])}, 7),
    ],
)
def test_arguments_from_python_arrive_as_they_were_given(tmp_path, capsys, name, kwargs, expected):
    settings = TINY_SETTINGS | {"runtime": "inline", "run.dir": tmp_path, "env.kwargs": kwargs}
    paceline.train(f"tests.support.habits:{name}", settings)
    assert returns(tmp_path) == {expected} == {evaluated(tmp_path, capsys)["mean_return"]}


def test_arguments_survive_json_or_are_refused_by_name():
    value = {"a": [(1, (2.5, None))], 3: {True: Path("x"), None: "y"}}
    assert revive(json.loads(json.dumps(for_json(storable(value, "k"))))) == value
    for unstorable in ({1, 2}, collections.namedtuple("Cell", "x")(1), print):
        with pytest.raises(paceline.UsageError, match=r"env\.kwargs\.goal="):
            paceline.train("CartPole-v1", {"env.kwargs": {"goal": unstorable}})


def test_an_evaluation_that_is_cut_says_so(tmp_path, capsys):
    assert train(tmp_path, habit("Steady"), "env.kwargs.length=31", "eval.every=100") == 0
    assert events(tmp_path).count("2 of 2 evaluation episodes were cut at eval.max_steps=30") == 1
    assert [row["eval/cut_episodes"] for row in rows(tmp_path) if "eval/return" in row] == [2, 2]
    expected = {"returns": [30, 30], "mean_return": 30, "stats": {}, "cut_episodes": 2}
    assert evaluated(tmp_path, capsys).items() >= expected.items()
    assert "cut_episodes" not in evaluated(tmp_path, capsys, "eval.max_steps=31")


def test_a_saturated_reading_stays_out_of_the_statistics(tmp_path):
    assert train(tmp_path, habit("OpenRange"), "env.kwargs.length=25", "algo=a3c", "run.steps=1600") == 0
    policy = checkpoint(tmp_path).read("policy")["arrays"]
    assert (policy["inputs.mean"], policy["inputs.variance"]) == pytest.approx((1.5, 1.25), abs=0.05)
    assert paceline.load(tmp_path).act([np.inf]) in (0, 1)


@pytest.mark.parametrize("algo", ["rainbow", "ppo"])
def test_an_image_in_millimetres_is_learned(tmp_path, algo):
    settings = "runtime=inline", f"algo={algo}", "eval.episodes=50", "eval.every=500", "run.target_return=1"
    assert main(["train", habit("DepthImage"), *settings, "run.steps=1e4", f"run.dir={tmp_path}"]) == 0
    assert summary(tmp_path)["eval_return"] == 1


def test_floats_declared_as_bytes_are_refused_unless_they_are_whole(tmp_path, capsys):
    assert train(tmp_path / "fractions", habit("FloatsForBytes")) == 2
    assert "declares uint8, but its values are float32, from 0.2 to 0.9" in capsys.readouterr().err
    assert train(tmp_path / "whole", habit("FloatsForBytes"), "env.kwargs={far:9,near:2}") == 0


@pytest.mark.parametrize(
    ("name", "notice"),
    [
        ("BeyondItsBounds", "observed 7 where its space allows 0 to 1"),
        ("ArrayStats", "so sold is left out of its statistics"),
        ("WithMission", "do not see mission (Text)"),
    ],
)
def test_what_is_odd_but_harmless_gets_one_notice(tmp_path, name, notice):
    assert train(tmp_path, habit(name), "eval.every=100") == 0
    assert events(tmp_path).count(notice) == 1
    assert (rows(tmp_path)[-1].get("eval/profit") == 2) == (name == "ArrayStats")


@pytest.mark.parametrize("saved_as", ["mine.YAML", "mine.yml"])
@pytest.mark.parametrize("with_ending", [False, True])
def test_a_config_file_is_read_whatever_its_ending(tmp_path, capsys, saved_as, with_ending):
    (tmp_path / saved_as).write_text("seed: 77\n")
    name = saved_as if with_ending else "mine"
    assert main(["train", "--config-dir", str(tmp_path), "--config-name", name, "--cfg", "job"]) == 0
    assert "seed: 77" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("algo", "actions"),
    [
        ("ppo", "binary"),
        ("a3c", "integers"),
        ("ppo", "mixed"),
        ("a3c", "mixed"),
        ("rainbow", "count"),
        ("td3", "count"),
        ("sac", "tuple"),
    ],
)
def test_every_kind_of_action_is_learned_and_resumed(tmp_path, algo, actions):
    settings = (
        habit("Aims"),
        f"env.kwargs.actions={actions}",
        f"algo={algo}",
        "runtime=inline",
        "eval.every=500",
    )
    command = ["train", *settings, f"run.dir={tmp_path}", RESUME]
    assert (
        main([*command, "run.steps=1"]) == main([*command, "run.steps=1e5", "run.target_return=-0.15"]) == 0
    )
    assert confirmed_return(tmp_path) >= -0.15  # Random actions miss by about 1.2 over the three steps.
    assert "new ones begin" not in events(tmp_path)
