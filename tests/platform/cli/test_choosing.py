"""Which policy a run hands over, and what `paceline eval` says of it."""

import json
import os
import re
import shutil
import subprocess
import sys

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from scipy import stats

import paceline
from paceline.platform.cli import evaluate, main, progress
from tests.support import choosing
from tests.support.choosing import HERE
from tests.support.commands import ROOT, train

COLLAPSING = {
    "algo": "ppo", "runtime": "inline", "run.steps": 2e4, "eval.every": 4000,
    "env.curriculum": {"flip": [[1e4, 0], [10001, 1]]},
}  # fmt: skip
READINGS = np.array([[-7.0], [-2.0], [3.0], [9.0]])
REACTOR = "algo=ppo", f"env.id={HERE}:Reactor", "eval.every=64"


@pytest.fixture(scope="module")
def collapsed(tmp_path_factory):
    settings = COLLAPSING | {"run.dir": tmp_path_factory.mktemp("collapsed")}
    return paceline.train("tests.support.known_answers:Collapses", settings)


@pytest.fixture(scope="module")
def reactor(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reactor")
    assert train(folder, *REACTOR) == 0
    return folder


@pytest.fixture
def said(capsys):
    def output(*arguments, status=0):
        capsys.readouterr()
        assert main(list(map(str, arguments))) == status
        return capsys.readouterr()

    return output


@pytest.fixture
def play(said):
    return lambda *arguments: json.loads(said("eval", "--json", *arguments).out)


def test_the_result_and_eval_give_the_best_policy_unless_asked_for_the_latest(collapsed, play, said):
    run = collapsed.run_dir
    chosen, latest = play(run), play(run, "--latest")
    assert (chosen["mean_return"], latest["mean_return"]) == (10, 0) and chosen == play(run, "--best")
    assert (collapsed.eval_return, collapsed.eval_interval) == (10, [10, 10])
    assert chosen["weights"] == {"kind": "best", "step": collapsed.best_step}
    assert latest["weights"] == {"kind": "latest", "step": collapsed.env_steps}
    assert f"the best policy, of step {collapsed.best_step:,}." in said("eval", run).out
    assert "not allowed with" in said("eval", run, "--best", "--latest", status=2).err


@pytest.mark.parametrize(("kind", "score"), [("best", 10), ("latest", 0)])
def test_load_export_and_record_take_the_same_policy_and_say_so(
    collapsed, kind, score, said, tmp_path, capsys
):
    run, flags = collapsed.run_dir, ["--latest"] * (kind == "latest")
    actions = [0, 0, 1, 1] if score else [1, 1, 0, 0]
    for choice in {"latest": kind == "latest"}, {"best": kind == "best"}:
        assert paceline.load(run, **choice).act(READINGS).tolist() == actions
        assert f"the {kind} policy" in capsys.readouterr().err
    assert f"the {kind} policy" in said("export", run, *flags, "--out", tmp_path / "policy.onnx").err
    exported = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    assert exported.run(["action"], {"observation": READINGS})[0].tolist() == actions
    recorded = said("record", run, *flags, "--out", tmp_path / "data")
    assert f"the {kind} policy" in recorded.err and f"Mean return {score}" in recorded.out


def test_a_run_hands_over_what_it_has(collapsed, play, said, tmp_path):
    def copy_without(kind):
        return shutil.copytree(collapsed.run_dir, tmp_path / kind, ignore=shutil.ignore_patterns(f"{kind}-*"))

    assert play(copy_without("state"))["mean_return"] == 10
    assert play(unjudged := copy_without("best"))["weights"]["kind"] == "latest"
    assert "no evaluated checkpoint" in said("eval", unjudged, "--best", status=2).err
    for file in (damaged := copy_without("replay")).glob("checkpoints/state-*/state.safetensors"):
        os.truncate(file, 10)
    assert play(damaged)["mean_return"] == 10


@pytest.mark.parametrize("release", ["format-1", "format-2"])
def test_a_stored_best_is_taken_unless_the_run_moved_to_another_task(release, play, tmp_path):
    run = shutil.copytree(ROOT / "tests/fixtures" / release / "td3", tmp_path / "run")
    assert play(run)["weights"]["kind"] == "best"
    manifest = max(run.glob("checkpoints/state-*/manifest.json"))
    stored = json.loads(manifest.read_text())
    stored["config"]["env"]["kwargs"] = {"g": 1.0}
    stored["progress"]["env_steps"] += 100
    manifest.write_text(json.dumps(stored))
    assert play(run)["weights"]["kind"] == "latest"


def test_eval_meets_none_of_the_starts_that_chose_the_policy(tmp_path, play):
    choosing.STARTS.clear()
    assert train(tmp_path, *REACTOR, "eval.episodes=12") == 0
    trained = set(choosing.STARTS) - {np.random.default_rng(0).random()}  # Planning tries the seed 0.
    choosing.STARTS.clear()
    play(tmp_path)
    assert len(set(choosing.STARTS)) >= 12 and trained.isdisjoint(choosing.STARTS)


def test_a_limit_that_some_episodes_pass_shows_and_costs_are_summed(reactor, play, said):
    result = play(reactor, "--episodes", 50)
    each, peaks = result["per_episode"], result["per_episode"]["peak_T"]
    hot = [peak > 328 for peak in peaks]
    assert each.keys() == result["stats"].keys() == {"peak_T", "violations", "alarm", "total.cost"}
    assert len(peaks) == 50 and result["stats"]["peak_T"] == pytest.approx(np.mean(peaks))
    assert each["total.cost"] == [2 * passed for passed in hot] and 5 < sum(hot) < 35
    assert each["alarm"] == [1 if passed else None for passed in hot]
    text = said("eval", reactor, "--episodes", 50).out
    shown = re.search(r"peak_T: mean (\S+), lowest (\S+), highest (\S+)\n", text).groups()
    assert list(map(float, shown)) == pytest.approx([np.mean(peaks), min(peaks), max(peaks)], abs=1e-3)
    assert f"total.cost: mean {2 * sum(hot) / 50:g}, lowest 0, highest 2\n" in text
    assert f"alarm: mean 1, lowest 1, highest 1, in {sum(hot)} of 50 episodes" in text


def test_steps_that_gave_no_number_are_reported(reactor, said):
    out, err = said("eval", reactor, "--json", "--episodes", 1, "env.kwargs.pay='nan'")
    assert json.loads(out)["nan_steps"] >= 1 and "return is partial" in err


def test_the_mean_return_has_students_interval(reactor, play):
    result = play(reactor, "--episodes", 20, "--stochastic")
    assert result["interval"] == pytest.approx(stats.ttest_1samp(result["returns"], 0).confidence_interval())
    assert play(reactor, "--episodes", 1)["interval"] is None


@pytest.mark.parametrize("name", ["PI", "pi", "pi.act", "Integrator", "integrator", "closure"])
def test_a_baseline_with_state_starts_each_episode_afresh(reactor, play, name):
    assert play(reactor, "--episodes", 23, "--baseline", f"{HERE}:{name}")["baseline"]["returns"] == [2] * 23


def test_a_baselines_random_numbers_do_not_repeat(reactor, play):
    assert len(set(play(reactor, "--episodes", 23, "--baseline", f"{HERE}:Coin")["baseline"]["returns"])) > 1


def test_a_baseline_sees_the_observation_without_the_mask_that_was_added(tmp_path, play):
    taxi = next(name for name in gym.registry if name.startswith("Taxi"))
    assert train(tmp_path, "algo=ppo", f"env.id={taxi}") == 0
    assert play(tmp_path, "--baseline", f"{HERE}:by_parity")["baseline"]["returns"] == [-30, -30]


def test_a_grid_is_one_table_beside_the_baseline(reactor, play, said):
    grid = reactor, "-m", "env.kwargs.pay=1,10", "env.kwargs.violations=range(2)", "--baseline", f"{HERE}:PI"
    results = play(*grid)
    assert [tuple(result.pop("settings").items()) for result in results] == [
        (("env.kwargs.pay", pay), ("env.kwargs.violations", count)) for pay in (1, 10) for count in (0, 1)
    ]
    assert [result["baseline"]["mean_return"] for result in results] == [6, 6, 42, 42]
    assert results[3] == play(reactor, "env.kwargs.pay=10", "env.kwargs.violations=1", *grid[-2:])
    heading, *rows = (re.split(r"\s\s+", line.strip()) for line in said("eval", *grid).out.splitlines()[1:])
    table = dict(zip(heading, zip(*rows, strict=True), strict=True))
    assert table["env.kwargs.pay"] == ("1", "1", "10", "10") and table["baseline"] == (
        "6",
        "6",
        "42.0",
        "42.0",
    )
    assert table["violations: mean (lowest to highest)"] == ("0 (0 to 0)", "1 (1 to 1)") * 2


def test_a_grid_keeps_the_rows_before_a_failure(reactor, capsys):
    with pytest.raises(RuntimeError, match="melted"):
        main(["eval", str(reactor), "--json", "-m", "env.kwargs.breaks=false,true"])
    assert [result["settings"] for result in json.loads(capsys.readouterr().out)] == [
        {"env.kwargs.breaks": False}
    ]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["env.kwargs.pay=1,2"], "Add -m"),
        (["-m", "env.kwargs.pay=interval(1,2)"], "no list of values"),
        (["-m", "eval.max_steps=5,-1"], "eval.max_steps"),
        (["-m", "algo.lr=1,2"], "cannot be changed here"),
        (["-m", "env.kwargs.pay=1,2", "--video", "film.mp4"], "writes one file"),
        (["--baseline", f"{HERE}:Tuned"], "built without arguments"),
        (["--baseline", f"{HERE}:ZERO"], "no function named 'ZERO'"),
    ],
)
def test_bad_input_is_refused_before_any_result(reactor, said, arguments, words):
    out, err = said("eval", reactor, *arguments, status=2)
    assert words in err and len(err.splitlines()) == 1 and not out


def test_progress_goes_to_standard_error(reactor, said, monkeypatch):
    arguments = "eval", reactor, "--json", "--episodes", 30, "--baseline", f"{HERE}:PI"
    quick = said(*arguments)
    monkeypatch.setattr(evaluate, "SLICE_SECONDS", 1e-4)
    for name in "FIRST_SECONDS", "PLAIN_SECONDS":
        monkeypatch.setattr(progress, name, 0)
    out, err = said(*arguments)
    assert out == quick.out
    assert re.search(r"Policy: [12]0 of 30 episodes", err) and "Baseline: 29 of 30 episodes, 120 steps" in err


def test_a_simulator_that_prints_from_c_does_not_spoil_the_json(reactor):
    command = [sys.executable, "-m", "paceline", "eval", reactor, "--json", "env.kwargs.loud=true"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert len(json.loads(done.stdout)["returns"]) == 2 and "converged" in done.stderr
