"""Starting from another run, naming a checkpoint, curricula and goals, through whole inline runs."""

import json
import shutil

import numpy as np
import pytest

import paceline
from paceline.platform.cli import main
from paceline.platform.storage.checkpoints import Checkpoints
from tests.support.commands import ROOT, checkpoint, events, rows, summary, train
from tests.support.own_problems import HERE, BitFlip

DIAL, RESUME = f"env.id={HERE}:Dial", "run.resume=true"
HINDSIGHT = f"env.id={HERE}:BitFlip", "replay.hindsight=true"


def best(folder):
    return Checkpoints(folder, pytest.fail).best().manifest


@pytest.mark.parametrize("algo", ["rainbow", "ppo", "td3", "sac", "td7", "flashsac"])
def test_a_new_run_has_the_weights_and_statistics_and_nothing_else(tmp_path, algo):
    settings = f"algo={algo}", "env=cartpole" if algo == "rainbow" else "env=pendulum", "eval.every=100"
    old, new = tmp_path / "old", tmp_path / "new"
    assert train(old, *settings) == 0
    latest = f"run.init_from={old}", "run.init_latest=true"
    assert train(new, *settings, *latest, "seed=1", "run.steps=8", "algo.batch_size=32") == 0
    before, after = (checkpoint(folder).read("state")["learner"]["tensors"] for folder in (old, new))
    for name, array in after.items():
        np.testing.assert_array_equal(array, 0 * array if "optimizer" in name else before[name])
    assert (summary(new)["env_steps"], summary(new)["updates"]) == (16, 0)
    assert len({checkpoint(folder).manifest["progress"]["run_id"] for folder in (old, new)}) == 2
    assert "the normaliser among them" in events(new) and "did not fit" not in events(new)


@pytest.mark.parametrize("exploration", [{"algo.noisy_epsilon": 0}, {"algo.noisy": False}])
def test_the_warm_up_follows_the_inherited_policy_and_a_resume_needs_no_source(tmp_path, exploration):
    old, new = tmp_path / "old", tmp_path / "new"
    first = [f"{key}={value}" for key, value in exploration.items()] + ["algo.v_min=-9", "algo.v_max=9"]
    assert train(old, DIAL, "run.steps=1500", "algo.hidden=[12]", "algo.lr=1e-2", *first) == 0
    settings = {
        "runtime": "inline",
        "run.dir": new,
        "run.init_from": old,
        "run.steps": 400,
        "eval.every": None,
    }
    settings |= exploration | {"algo.v_min": -20, "algo.v_max": 20}
    assert paceline.train(f"{HERE}:Dial", settings).updates == 0
    assert np.mean([row["return"] for row in rows(new, "episodes")]) > 3.5  # Random actions return 2.
    assert checkpoint(new).read("policy")["arrays"]["support"][-1] == 20
    shutil.rmtree(old)
    assert paceline.train(f"{HERE}:Dial", settings | {"run.resume": True, "run.steps": 2500}).updates


@pytest.mark.parametrize(
    ("algo", "copies"),
    [
        (
            "td7",
            {"embeddings": "embeddings", "target_embeddings": "embeddings", "target_actor.network": "actor"},
        ),
        ("rainbow", {"target.network": "network"}),
    ],
)
def test_a_run_that_holds_only_its_best_policy_also_fills_that_policys_copies(tmp_path, algo, copies):
    settings = f"algo={algo}", "env=cartpole" if algo == "rainbow" else "env=pendulum", "eval.every=100"
    old, new = tmp_path / "old", tmp_path / "new"
    assert train(old, *settings, "algo.activation=tanh") == 0
    for state in old.glob("checkpoints/state-*"):
        shutil.rmtree(state)
    assert train(new, *settings, f"run.init_from={old}", "seed=1", "run.steps=8", "algo.batch_size=32") == 0
    assert checkpoint(new).manifest["config"]["algo"]["activation"] == "tanh"
    policy = Checkpoints(old, pytest.fail).best().read("policy")["arrays"]
    tensors = checkpoint(new).read("state")["learner"]["tensors"]
    for copy, original in copies.items():
        names = [name.removeprefix(copy) for name in tensors if name.startswith(copy)]
        assert names and all(np.array_equal(tensors[copy + name], policy[original + name]) for name in names)
    assert train(new, *settings, f"run.init_from={old}", "seed=1", "algo.batch_size=32", RESUME) == 0
    assert checkpoint(new).manifest["config"]["algo"]["activation"] == "tanh"


def test_other_action_bounds_are_pointed_out(tmp_path):
    old, new, settings = tmp_path / "old", tmp_path / "new", ("algo=td3", "env=pendulum")
    wider = "env.wrappers=[{name:gymnasium.wrappers:RescaleAction,min_action:0.0,max_action:50.0}]"
    assert train(old, *settings) == train(new, *settings, wider, f"run.init_from={old}") == 0
    assert "actions mean something else: its action space is Box(-2.0, 2.0" in events(new)


def test_what_does_not_fit_is_named_and_starts_afresh(tmp_path, capsys):
    old, new = tmp_path / "old", tmp_path / "new"
    assert train(old, "algo=ppo", "algo.hidden=[8,8]") == 0
    assert train(new, "algo=a3c", "env.id=Acrobot-v1", "algo.hidden=[8,8]", f"run.init_from={old}") == 0
    unfit = "model.critic.layers.0, model.inputs, model.policy.layers.0, model.policy.layers.2."
    assert f"did not fit, and start afresh: {unfit}" in events(new)
    for source, words in ((old, "No layer of run.init_from"), (tmp_path / "absent", "holds no checkpoint")):
        assert train(tmp_path / "third", "algo=rainbow", f"run.init_from={source}") == 2
        assert words in capsys.readouterr().err


@pytest.mark.parametrize(
    ("algo", "env"), [("ppo", "CartPole-v1"), ("a3c", "Pendulum-v1"), ("td3", "Pendulum-v1")]
)
def test_auto_takes_the_algorithm_of_the_run_that_it_starts_from(tmp_path, capsys, algo, env):
    old, new = tmp_path / "old", tmp_path / "new"
    assert train(old, f"algo={algo}", f"env.id={env}") == 0
    capsys.readouterr()
    assert train(new, f"env.id={env}", f"run.init_from={old}") == 0
    said = capsys.readouterr().out
    assert f"Training {algo} on" in said
    assert f"algo=auto chose {algo}, because the earlier run has it." in said
    assert "start afresh" not in said


@pytest.mark.parametrize(
    "stored", sorted((ROOT / "tests/fixtures").glob("*format-1/**/checkpoints")), ids=str
)
def test_a_run_or_a_hub_of_the_first_release_can_be_started_from(tmp_path, stored):
    bundle = Checkpoints(stored.parent, pytest.fail).latest()
    config = bundle.manifest["config"]
    settings = {"algo": config["algo"], "env": config["env"], "runtime": "inline", "eval.every": None}
    paceline.train(
        None, settings | {"run": {"dir": tmp_path, "init_from": stored.parent, "steps": 1}, "actors.envs": 1}
    )
    assert "Starting from" in events(tmp_path) and "did not fit" not in events(tmp_path)


def test_a_resume_keeps_the_best_only_while_evaluations_measure_the_same(tmp_path):
    settings = DIAL, "eval.every=100", RESUME
    assert train(tmp_path, *settings, "env.kwargs.level=100") == 0
    first = best(tmp_path)
    assert train(tmp_path, *settings, "env.kwargs.level=100", "run.steps=216", "algo.lr=1e-9") == 0
    assert best(tmp_path)["eval_return"] == first["eval_return"] and "former-best" not in events(tmp_path)
    first = best(tmp_path)
    assert train(tmp_path, *settings, "env.kwargs.level=1", "run.steps=300", "run.target_return=50") == 0
    assert best(tmp_path)["eval_return"] <= 8 and summary(tmp_path)["env_steps"] >= 300
    assert "judged with another env.kwargs" in events(tmp_path)
    assert json.loads((tmp_path / "checkpoints/former-best-00000001/manifest.json").read_text()) == first
    assert train(tmp_path, *settings, "env.kwargs.level=100", "run.steps=316", "algo.lr=1e-9") == 0
    assert best(tmp_path)["eval_return"] >= first["eval_return"] and "is the best again" in events(tmp_path)


def test_a_checkpoint_is_named_by_its_step(tmp_path, capsys):
    run, observation = tmp_path / "run", [1, 0, 0.5]
    assert train(run, "algo=td3", "env=pendulum") == 0
    early = paceline.load(run).act(observation)
    assert train(run, "algo=td3", "env=pendulum", "run.steps=400", RESUME) == 0
    assert paceline.load(run, checkpoint=208).act(observation) == early != paceline.load(run).act(observation)
    for command in (["eval"], ["export", "--out", str(tmp_path / "policy.onnx")]):
        assert main([*command, str(run), "--checkpoint", "300"]) == 2
        assert "Choose from: 208, 400" in capsys.readouterr().err
    with pytest.raises(paceline.UsageError, match="not both"):
        paceline.load(run, best=True, checkpoint=208)


def test_a_curriculum_moves_training_between_episodes_and_resumes_exactly(tmp_path):
    settings = DIAL, "env.curriculum={level:[[0,0],[400,40]],size:[[0,1],[400,9]]}", "actors.rollout=3"
    settings += "checkpoint.replay=true", "eval.every=1000"
    assert train(tmp_path / "whole", *settings, "run.steps=500") == 0
    for steps in (150, 500):
        assert train(tmp_path / "halves", *settings, f"run.steps={steps}", RESUME) == 0
    episodes = rows(tmp_path / "whole", "episodes")
    assert episodes == rows(tmp_path / "halves", "episodes")
    for episode in episodes:  # An episode began at most two rounds of chunks before its end.
        earliest, latest = np.clip([episode["env_steps"] - 30, episode["env_steps"]], 0, 400) / 10
        assert 4 * earliest <= episode["return"] <= 4 * latest + 4
    assert [row["eval/level"] for row in rows(tmp_path / "whole") if "eval/level" in row] == [0]


def test_hindsight_solves_a_task_whose_goal_random_play_never_meets(tmp_path):
    def success(hindsight):
        folder = tmp_path / str(hindsight)
        algo = {"gamma": 0.9, "n_step": 1, "categorical": False, "noisy": False, "epsilon_steps": 3000}
        settings = {"algo": algo | {"hidden": [128], "lr": 3e-3}, "runtime": "inline"}
        settings |= {"replay": {"hindsight": hindsight, "growth": 1, "ratio": 32}, "run.dir": folder}
        paceline.train(BitFlip, settings | {"run.steps": 12_000, "eval.every": 12_000, "eval.episodes": 50})
        return [row["eval/is_success"] for row in rows(folder) if "eval/return" in row][-1]

    assert success(True) > 0.8 and success(False) < 0.2


def test_hindsight_fills_replay_keeps_the_ratio_and_resumes_exactly(tmp_path):
    settings = (
        f"env.id={HERE}:BitFlip",
        "replay.hindsight=true",
        "checkpoint.replay=true",
        "algo.actor_priorities=true",
    )
    assert train(tmp_path / "whole", *settings, "run.steps=400") == 0
    for steps in (150, 400):
        assert train(tmp_path / "halves", *settings, f"run.steps={steps}", RESUME) == 0
    np.testing.assert_equal(
        *(checkpoint(tmp_path / name).read("state")["learner"] for name in ("whole", "halves"))
    )
    last = rows(tmp_path / "whole")[-1]
    assert last["replay/size"] == 300 and 1.7 < last["replay/ratio"] <= 2


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ([DIAL, "env.curriculum={levle:[[0,1]]}"], "choose one of its numbers: level, size"),
        ([DIAL, "env.curriculum={level:[1,2]}"], "env.curriculum.level=[1, 2] is not allowed: a schedule is"),
        (["env.curriculum={gravity:3}", "env.native_vector=true"], "Set env.native_vector=false"),
        (["replay.hindsight=true"], "needs a Dict observation"),
        ([*HINDSIGHT, "algo=ppo"], "cannot use replay.hindsight"),
        ([*HINDSIGHT, "algo.recurrent=gru"], "not sequences"),
        ([*HINDSIGHT, "env.wrappers=[tests.support.known_answers:StepCost]"], "StepCost changes them"),
        ([f"env.id={HERE}:LineThatNeedsItsInfo", "replay.hindsight=true"], "could not use compute_reward"),
        (["algo.epsilon_end=[[0,1],[9,0]]"], "no effect with noisy layers"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, capsys, overrides, words):
    assert train(tmp_path / "run", *overrides) == 2
    assert words in capsys.readouterr().err and not (tmp_path / "run").exists()


def test_a_hub_refuses_what_it_cannot_pass_on(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("PACELINE_HUB_TOKEN", "a-token-that-is-long-enough")
    assert main(["hub", f"run.dir={tmp_path}", "run.updates=3"]) == 2
    assert "cannot pass run.updates on" in capsys.readouterr().err
