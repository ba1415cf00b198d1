import importlib
import json
import re
import shutil
import sys

import gymnasium as gym
import optuna
import pytest
import yaml

import paceline
from paceline.platform.cli import main
from tests.support.choosing import HERE, Reactor
from tests.support.commands import FAULTY, TINY, TINY_SETTINGS, require_program, rows, summary
from tests.support.seaweed import s3_server
from tests.support.wandb_files import wandb_runs


def sweep(folder, *overrides):
    return main(["train", "runtime=inline", "-m", f"run.dir={folder}", *TINY, *overrides])


def test_a_failed_job_is_marked_and_redone_alone(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "b").touch()
    overrides = f"env.id={FAULTY}:Raising-v0", "env.kwargs.switch=a,b,c", "wandb.mode=offline"
    assert sweep("grid", *overrides) == 1
    assert "the simulator is on fire" in capsys.readouterr().err
    runs = wandb_runs("grid")
    assert [(run.name, run.group, run.exit_code) for run in runs] == [
        (f"env.kwargs.switch={name}", "grid", int(name == "b")) for name in "abc"
    ]
    assert len({run.id for run in runs}) == 3

    (tmp_path / "b").unlink()
    assert sweep("grid", *overrides) == 0
    assert [run.name[-1] for run in wandb_runs("grid")] == ["a", "b", "b", "c"]
    assert [summary(job)["status"] for job in (tmp_path / "grid").iterdir()] == ["finished"] * 3


def test_a_sweep_can_be_widened_and_lengthened_but_not_changed(tmp_path, capsys):
    assert sweep(tmp_path, "seed=0,1", "algo.hidden=[4],[4,4]") == 0
    assert sweep(tmp_path, "seed=0,1,2", "algo.hidden=[4],[4,4]") == 0
    assert capsys.readouterr().out.count("skipped") == 4
    assert sweep(tmp_path, "seed=0,1,2", "algo.hidden=[4],[4,4]", "run.steps=400") == 0
    assert [summary(job)["env_steps"] for job in tmp_path.iterdir()] == [400] * 6
    assert sweep(tmp_path, "seed=0,1", "algo.hidden=[4],[4,4]", "algo.gamma=0.5") == 2
    assert "holds a run with another algo.gamma" in capsys.readouterr().err


def test_optuna_maximises_the_evaluation_return_and_skips_finished_trials(tmp_path, capsys):
    overrides = "hydra/sweeper=optuna", "hydra.sweeper.n_trials=4", "algo.lr=tag(log,interval(1e-4,1e-1))"
    for _ in range(2):
        assert sweep(tmp_path, *overrides, "eval.every=200", "algo=td3", "env=pendulum") == 0
    assert capsys.readouterr().out.count("skipped") == 4
    returns = [summary(job)["eval_return"] for job in tmp_path.glob("algo.lr=*")]
    assert len(returns) == 4
    assert min(returns) < max(returns)
    assert f"best_value: {max(returns)}" in (tmp_path / "optimization_results.yaml").read_text()


SHORT = "run.steps=64"
OPTUNA = "hydra/sweeper=optuna", "hydra/sweeper/sampler=grid", "algo=ppo", "eval.every=64"
RECKLESS = *OPTUNA, f"env.id={HERE}:Reckless", "env.kwargs.pay=1,3", SHORT
PAYING = """
from tests.support.choosing import Reactor

class Plant(Reactor):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, {pay} / 4, *rest
"""


def optimum(folder):
    results = yaml.safe_load((folder / "optimization_results.yaml").read_text())
    return list(results["best_params"].values()), results["best_value"]


def reported_returns(folder, capsys):
    capsys.readouterr()
    assert main(["report", str(folder), "--out", f"{folder}.html"]) == 0
    return set(re.findall(r"has return ([\d,]+\.\d)", capsys.readouterr().out))


@pytest.fixture
def write_plant(tmp_path, monkeypatch):
    def write(pay):
        (tmp_path / "paying_plant.py").write_text(PAYING.format(pay=pay))
        sys.modules.pop("paying_plant", None)
        importlib.invalidate_caches()

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield write
    sys.modules.pop("paying_plant", None)


def test_optuna_scores_the_best_policy_of_a_run_that_collapses(tmp_path):
    collapsing = "env.id=tests.support.known_answers:Collapses", "env.curriculum={flip:[[8000,0],[8001,1]]}"
    sizes = "run.steps=16000", "eval.every=4000", "runtime=inline", f"run.dir={tmp_path}"
    assert main(["train", "-m", *OPTUNA[:3], *collapsing, *sizes, "seed=choice(0)"]) == 0
    [job] = tmp_path.glob("*/metrics.jsonl")
    assert [row["eval/return"] for row in rows(job.parent) if "eval/return" in row][-1] < 3
    assert optimum(tmp_path)[1] == summary(job.parent)["eval_return"] > 9


def test_optuna_seeks_what_chooses_each_jobs_policy(tmp_path, capsys):
    safest = *RECKLESS, "eval.best_by=-violations"
    for direction, value in (None, 1), ("minimize", 1), ("maximize", -1):
        assert sweep(tmp_path, *safest, *([f"hydra.sweeper.direction={direction}"] if direction else [])) == 0
        assert optimum(tmp_path) == ([1], value)
    assert "Optuna minimises the mean of violations" in capsys.readouterr().out
    assert main(["report", str(tmp_path), "--out", f"{tmp_path}.html"]) == 0
    assert f"is in {tmp_path}/env.kwargs.pay=1\n" in capsys.readouterr().out
    assert sweep(tmp_path / "most", *RECKLESS, "eval.best_by=violations") == 0
    assert optimum(tmp_path / "most") == ([3], 3)


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("hydra.sweeper.direction=minimize", "contradicts eval.best_by=return"),
        ("eval.best_by=return,length", "one measure"),
        ("eval.best_by=profit", "No job's episodes gave a number for eval.best_by=profit"),
    ],
)
def test_optuna_refuses_what_it_cannot_rank(tmp_path, capsys, override, words):
    assert sweep(tmp_path, *RECKLESS, override) == 2
    assert words in capsys.readouterr().err


def test_optuna_has_a_finished_job_scored_if_its_summary_has_no_score(tmp_path):
    assert sweep(tmp_path, *RECKLESS, "eval.best_by=-violations") == 0
    (tmp_path / "env.kwargs.pay=1/summary.json").write_text(json.dumps({"status": "finished"}))
    assert sweep(tmp_path, *RECKLESS, "eval.best_by=-violations") == 0
    assert optimum(tmp_path) == ([1], 1) and summary(tmp_path / "env.kwargs.pay=1")["env_steps"] == 64


def test_a_sweep_redoes_jobs_whose_code_changed_and_keeps_the_earlier_ones(tmp_path, write_plant, capsys):
    def scores(seeds):
        assert (
            sweep(folder, "algo=ppo", "env.id=paying_plant:Plant", "eval.every=64", f"seed={seeds}", SHORT)
            == 0
        )
        return {job.name: summary(job)["eval_return"] for job in folder.iterdir()}

    folder = tmp_path / "sweep"
    write_plant(10)
    assert scores("0,1") == {"seed=0": 10, "seed=1": 10}
    old, earlier = summary(folder / "seed=0")["code"], shutil.copytree(folder, tmp_path / "earlier")
    write_plant(1000)
    kept = {f"seed={seed},code={old}": 10 for seed in (0, 1)}
    assert scores("0,1,2") == {"seed=0": 1000, "seed=1": 1000, "seed=2": 1000} | kept
    assert "skipped" not in capsys.readouterr().out
    assert rows(folder / f"seed=0,code={old}") == rows(earlier / "seed=0")
    assert reported_returns(folder, capsys) == {"10.0", "1,000.0"}
    assert summary(folder / "seed=0")["code"] == summary(folder / "seed=2")["code"] != old

    write_plant("10  ")  # Going back brings the earlier jobs back.
    assert sorted(scores("0,1").values()) == [10, 10, 1000, 1000, 1000]
    assert capsys.readouterr().out.count("skipped") == 2 and rows(folder / "seed=0") == rows(
        earlier / "seed=0"
    )


def test_a_stored_study_does_not_mix_trials_of_other_code(tmp_path, write_plant):
    storage = f"sqlite:///{tmp_path}/study.db"
    study = f"hydra.sweeper.storage='{storage}'", "hydra.sweeper.study_name=plant"
    for pay in 1000, 10:
        write_plant(pay)
        assert (
            sweep(tmp_path / "sweep", *OPTUNA, *study, "env.id=paying_plant:Plant", "seed=choice(0)", SHORT)
            == 0
        )
        assert optimum(tmp_path / "sweep")[1] == pay
    assert optuna.load_study("plant", storage).best_value == 1000


def test_a_job_on_s3_is_moved_aside_whole(tmp_path, write_plant):
    require_program("weed")
    with s3_server(tmp_path) as (store, _):
        for pay in 10, 1000:
            write_plant(pay)
            assert sweep("s3://runs/plant", *OPTUNA[2:], "env.id=paying_plant:Plant", SHORT) == 0
        store.invalidate_cache()
        summaries = [json.loads(store.cat_file(path)) for path in store.glob("runs/plant/*/summary.json")]
        old = next(found["code"] for found in summaries if found["eval_return"] == 10)
        assert sorted(found["eval_return"] for found in summaries) == [10, 1000]
        assert main(["eval", f"s3://runs/plant/job,code={old}"]) == 0


def test_runs_on_two_lambdas_are_not_pooled(tmp_path, capsys):
    for pay, seed in (10, 0), (10, 1), (1000, 0):
        settings = {"algo": "ppo", "runtime": "inline", "eval.every": 64, "run.steps": 64, "seed": seed}
        paceline.train(
            lambda pay=pay: gym.wrappers.TransformReward(Reactor(), lambda _: pay / 4),
            TINY_SETTINGS | settings | {"run.dir": tmp_path / f"{pay}-{seed}"},
        )
    codes = [summary(tmp_path / name)["code"] for name in ("10-0", "10-1", "1000-0")]
    assert codes[0] == codes[1] != codes[2]
    assert reported_returns(tmp_path, capsys) == {"10.0", "1,000.0"}


def test_a_job_tells_of_each_new_best_policy_while_it_trains(tmp_path, capsys):
    steady = "env.id=tests.support.habits:Steady", "env.kwargs.length=5"
    assert sweep(tmp_path, *steady, "eval.every=64", "seed=choice(0)") == 0
    told = re.findall(r"\] Best so far: step (\d+), with return (\d+)", capsys.readouterr().out)
    assert told == [(str(step), "5") for step in (64, 128, 192)]  # A tie goes to the later policy.
