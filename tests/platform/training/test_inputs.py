"""Observations that are easy to misread, from training to the exported file."""

import json

import numpy as np
import onnxruntime
import pytest

import paceline
from paceline.core.errors import UsageError
from paceline.platform.cli import main
from tests.support.commands import checkpoint, events, rows, train
from tests.support.input_envs import INPUTS, KNOBS_MASK, KNOWN, ZERO, Knobs

QUICK = "algo=ppo", "algo.hidden=[16]", "algo.batch_size=256", "actors.envs=8", "algo.lr=1e-2", "algo.gamma=0"
FROM_REPLAY = "algo.gamma=0", "algo.lr=1e-2", "algo.categorical=false", "algo.n_step=1", "replay.ratio=4"


def returns(capsys, folder, *overrides):
    capsys.readouterr()
    assert main(["eval", str(folder), "--json", "--episodes=10", *overrides]) == 0
    return json.loads(capsys.readouterr().out)["returns"]


def exported(folder):
    assert main(["export", str(folder), "--out", str(folder / "policy.onnx")]) == 0
    return onnxruntime.InferenceSession(folder / "policy.onnx")


def test_an_input_that_never_varied_has_no_effect_when_it_moves(tmp_path, capsys):
    old, new, settings = tmp_path / "old", tmp_path / "new", (f"env.id={KNOWN}:SteadyLoad", *QUICK)
    assert train(old, *settings, "run.steps=6000") == 0
    assert np.mean(usual := returns(capsys, old)) > 19
    assert (
        returns(capsys, old, "env.kwargs.load=1.0001") == returns(capsys, old, "env.kwargs.load=-2") == usual
    )
    actions, valid = exported(old).run(
        None, {"observation": np.float32([[0.5, 1], [0.5, 1.0001], [np.nan, 1]])}
    )
    assert actions[0] == actions[1] == pytest.approx(0.5, abs=0.2) and abs(actions[2]) < 0.2
    assert valid.tolist() == [True, True, False]
    moved = "env.kwargs.load=1.0001", f"run.init_from={old}", "algo.lr=1e-4", "run.steps=512"
    assert train(new, *settings, *moved) == 0
    assert np.mean(returns(capsys, new)) > 19


@pytest.mark.parametrize(
    ("offset", "dtype", "algo"),
    [(1.7e9, "float64", QUICK), (10**9, "int64", FROM_REPLAY), (17 * 10**14, "int64", QUICK)],
)
def test_a_small_signal_on_a_huge_offset_is_learned(tmp_path, capsys, offset, dtype, algo):
    env = f"env.id={KNOWN}:Sign", f"env.kwargs.offset={offset}", f"env.kwargs.dtype={dtype}"
    assert train(tmp_path, *env, *algo, "run.steps=2500") == 0
    assert returns(capsys, tmp_path) == [10] * 10
    readings = (offset + np.array([[-9], [-1], [1], [9]])).astype(dtype)
    assert paceline.load(tmp_path).act(readings).tolist() == [0, 0, 1, 1]
    if algo is FROM_REPLAY:
        assert exported(tmp_path).run(["action"], {"observation": readings})[0].tolist() == [0, 0, 1, 1]


def test_a_signal_that_its_declared_type_would_lose_is_refused(tmp_path, capsys):
    settings = f"env.id={INPUTS}:SignInFloat32", *QUICK, "run.steps=2500"
    assert train(tmp_path / "lost", *settings, "env.kwargs.offset=1.7e9") == 2
    assert "moves only between 1699999991 and 1700000009" in capsys.readouterr().err
    assert train(tmp_path / "kept", *settings, "env.kwargs.offset=1e6") == 0


def test_precise_observations_need_no_statistics(tmp_path):
    settings = "algo.precise_observations=true", "algo.normalize_observations=false"
    assert train(tmp_path, f"env.id={KNOWN}:Sign", *settings) == 0
    assert paceline.load(tmp_path).act([1.0]) in (0, 1)


def test_a_huge_offset_survives_a_dataset(tmp_path, capsys):
    env, data = (f"env.id={KNOWN}:Sign", "env.kwargs.offset=1.7e9"), tmp_path / "data"
    assert main(["record", f"{INPUTS}:read_clock_sign", *env, "--out", str(data)]) == 0
    offline = f"data.path={data}", "actors.count=0", "run.steps=null", "run.updates=200"
    assert train(tmp_path / "run", *env, *FROM_REPLAY, *offline) == 0
    assert returns(capsys, tmp_path / "run") == [10] * 10


def test_a_clock_that_runs_on_after_training_does_no_harm(tmp_path, capsys):
    assert train(tmp_path, f"env.id={INPUTS}:SignWithClock", *QUICK, "run.steps=2500") == 0
    assert returns(capsys, tmp_path, "env.kwargs.days=365") == [10] * 10


@pytest.mark.parametrize(
    "settings",
    [
        (f"env.training_wrappers=[{KNOWN}:StepCost]",),
        ("env.wrappers=[{name:tests.support.own_code:Bonus,amount:5}]", "env.clip_rewards=true"),
    ],
)
def test_a_policy_remembers_the_reward_that_it_is_given_when_deployed(tmp_path, settings):
    memory = "algo=ppo", "algo.recurrent=gru", "algo.minibatches=2"
    assert train(tmp_path, f"env.id={KNOWN}:Bandit", *memory, *settings) == 0
    policy = checkpoint(tmp_path).read("policy")["arrays"]
    lowest = 5 if "env.clip_rewards=true" in settings else 0
    assert (policy["inputs.previous.low"], policy["inputs.previous.high"]) == (lowest, lowest + 1)


def test_a_bandit_that_trained_with_a_cost_is_solved_without_it(tmp_path, capsys):
    memory = "algo.recurrent=gru", "algo.memory_width=8", f"env.training_wrappers=[{KNOWN}:StepCost]"
    assert train(tmp_path, f"env.id={KNOWN}:Bandit", *QUICK, *memory, "run.steps=6000") == 0
    assert min(returns(capsys, tmp_path)) >= 9
    inputs = {"observation": np.float32([[0], [np.nan], [0], [0]]), "reward": np.float32([1, 1, np.inf, 1])}
    state = np.zeros((4, 10), np.float32)
    state[3, 0] = np.nan
    _, following, valid = exported(tmp_path).run(None, inputs | {"state": state})
    assert np.isfinite(following).all() and valid.tolist() == [True, False, True, False]


@pytest.mark.parametrize(
    "env",
    [
        ("env.id=tests.support.known_games:DictMask",),
        (f"env.id={INPUTS}:DictMaskInInfo",),
        (f"env.id={INPUTS}:Knobs",),
        (f"env.id={INPUTS}:Knobs", "env.kwargs.where=method"),
    ],
)
def test_no_forbidden_action_is_taken_whatever_the_masks_form(tmp_path, capsys, env):
    assert train(tmp_path, "algo=ppo", *env) == 0
    assert {episode["return"] for episode in rows(tmp_path, "episodes")} == {0}
    assert returns(capsys, tmp_path, "eval.stochastic=true") == [0] * 10


def test_a_run_that_ignores_a_mask_says_so(tmp_path):
    assert (
        train(tmp_path, "algo=ppo", "env.id=tests.support.known_games:DictMask", "algo.mask_actions=false")
        == 0
    )
    assert max(episode["return"] for episode in rows(tmp_path, "episodes")) > 0
    assert "may take actions that the action_mask forbids" in events(tmp_path)


def test_a_loaded_and_an_exported_policy_keep_to_a_mask_from_info(tmp_path):
    assert train(tmp_path, "algo=ppo", f"env.id={INPUTS}:Knobs") == 0
    agent, env = paceline.load(tmp_path), Knobs()
    assert {env.step(agent.act(ZERO, info=env.info, stochastic=True))[1] for _ in range(20)} == {0}
    batch = agent.act(np.zeros((2, 1)), info={"action_mask": {"bits": np.int8([[0, 0, 0], [1, 1, 1]])}})
    assert batch["bits"].tolist() == [[0, 0, 0], [1, 1, 1]]
    with pytest.raises(UsageError, match="info=info"):
        agent.act(ZERO)
    flat = np.int8([[1, 0, 0, 1, 0, 1, *np.hstack(KNOBS_MASK["dials"]), 0, 0, 1], [0] * 14])
    inputs = {"observation.observation": np.zeros((2, 1), np.float32), "observation.action_mask": flat}
    bits, dials, _, last, valid = exported(tmp_path).run(None, inputs)
    assert (bits[0].tolist(), dials[0].tolist(), last[0]) == ([0, 1, 1], [1, 0], 3)
    assert valid.tolist() == [True, False]


def test_a_part_that_cannot_be_learned_from_must_be_left_out_by_name(tmp_path, capsys):
    run, jobs = tmp_path / "run", "env.id=tests.support.set_tasks:Ledgers"
    for settings, words in [
        ((), "jobs (Sequence). Wrap"),
        (("run.resume=true",), "env.leave_out=[jobs]"),
        (("env.leave_out=[job]",), "Choose from: jobs, left"),
    ]:
        assert train(run, jobs, *settings) == 2
        assert words in capsys.readouterr().err
    assert train(run, jobs, "env.leave_out=[jobs]", "eval.every=100") == 0
    assert "do not see jobs" in events(run)
    assert 0 <= paceline.load(run).act({"left": [7]}) < 50


def test_an_array_that_is_left_out_reaches_no_network(tmp_path):
    assert (
        train(tmp_path, "algo=ppo", f"env.id={INPUTS}:Panel", "env.leave_out=[other]", "eval.every=100") == 0
    )
    assert checkpoint(tmp_path).read("policy")["arrays"]["policy.layers.0.weight"].shape == (8, 1)
    assert list(paceline.load(tmp_path).act({"cue": [1]})) == ["answer", "denial"]
