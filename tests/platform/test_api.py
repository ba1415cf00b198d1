"""`paceline.train` and `paceline.load`, inline. runtimes/ray covers them beside a user's Ray."""

import os
import pkgutil
import signal
import subprocess
import sys

import gymnasium as gym
import hydra
import numpy as np
import pytest
import torch
from hydra.core.global_hydra import GlobalHydra

import paceline
from paceline.core import naming
from paceline.platform.cli import main
from tests.support import commands
from tests.support.commands import ROOT, TINY_SETTINGS, checkpoint, rows, summary
from tests.support.faulty_envs import Plain


def train(folder, env="CartPole-v1", settings=(), **options):
    return paceline.train(
        env, {**TINY_SETTINGS, "runtime": "inline", "run.dir": folder, **dict(settings)}, **options
    )


def test_the_same_settings_give_the_same_run_as_the_command_line(tmp_path):
    result = train(
        tmp_path / "api",
        None,
        {"experiment": "sac_pendulum", "algo": {"tau": np.float32(0.5)}, "eval.every": 100},
    )
    assert commands.train(tmp_path / "cli", "experiment=sac_pendulum", "algo.tau=0.5", "eval.every=100") == 0
    np.testing.assert_equal(*(checkpoint(tmp_path / side).read("policy") for side in ("api", "cli")))
    assert (result.run_dir, result.updates) == (str(tmp_path / "api"), summary(tmp_path / "cli")["updates"])


def test_a_factorys_run_loads_without_its_environment_or_ray(tmp_path, capsys):
    train(tmp_path, lambda: gym.make("Pendulum-v1"), {"algo": "sac"})
    program = f"""
import sys, paceline
sys.modules["ray"] = sys.modules["gymnasium.envs.classic_control"] = None
print(paceline.load({str(tmp_path)!r}).act([1, 0, 0.5])[0])"""
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert float(printed) == pytest.approx(paceline.load(tmp_path).act([1, 0, 0.5])[0])
    naming.GIVEN_CODE.clear()
    assert main(["eval", str(tmp_path)]) == 2
    assert "Pass env.id=" in capsys.readouterr().err
    assert main(["eval", str(tmp_path), "env.id=Pendulum-v1"]) == 0


def test_an_agent_takes_one_observation_or_a_batch(tmp_path):
    train(tmp_path, settings={"eval.every": 100, "run.steps": 400})
    agent, batch = paceline.load(tmp_path, best=True), np.random.default_rng(0).normal(size=(9, 4))
    assert agent.act(batch).tolist() == [agent.act(observation) for observation in batch]
    assert gym.spaces.Discrete(2).contains(agent.act(batch[0]))
    for wrong in (batch[:, :3], {"x": 1}, 0.5, (batch[0], {})):
        with pytest.raises(paceline.UsageError, match=r"should hold observation \(4,\)"):
            agent.act(wrong)


def test_an_agent_that_stacks_frames_is_reset_between_batch_sizes(tmp_path):
    train(tmp_path, settings={"env.frame_stack": 2})
    agent = paceline.load(tmp_path)
    agent.act(np.zeros(4))
    with pytest.raises(paceline.UsageError, match="Call reset"):
        agent.act(np.zeros((3, 4)))
    agent.reset()
    assert agent.act(np.zeros((3, 4))).shape == (3,)


def test_keyword_arguments_reach_the_factory_and_the_saved_config_as_given(tmp_path):
    given, seen = {"costs": {"a.b": 2.0}, "pad_token": 0, "cls_token": False}, []
    train(tmp_path, lambda **kwargs: seen.append(kwargs) or gym.make("CartPole-v1"), {"env.kwargs": given})
    assert seen[-1] == checkpoint(tmp_path).manifest["config"]["env"]["kwargs"] == given


@pytest.mark.parametrize(
    ("method", "outcome", "message"),
    [
        ("reset", np.zeros(2), "reset should return"),
        ("reset", (np.zeros(3), {}), "does not fit Box"),
        ("step", (np.zeros(2), 0, False, {}), "step should return"),
    ],
)
def test_an_environment_that_breaks_gymnasiums_contract_is_told_how(tmp_path, method, outcome, message):
    with pytest.raises(paceline.UsageError, match=message):
        train(tmp_path, type("Mistaken", (Plain,), {method: lambda *_, **__: outcome}))


def test_callbacks_see_every_row_and_can_end_the_run(tmp_path):
    seen = []
    callbacks = [seen.append, len, lambda row: "eval/return" in row]
    result = train(tmp_path, settings={"eval.every": 100, "run.steps": 1e6}, callbacks=callbacks)
    assert 100 <= result.env_steps < 200 and summary(tmp_path)["status"] == "finished"
    assert seen == rows(tmp_path)


@pytest.mark.parametrize(
    ("callback", "raised"),
    [
        (lambda _: 1 / 0, ZeroDivisionError),
        (lambda row: "eval/return" in row and signal.raise_signal(2), KeyboardInterrupt),
    ],
)
def test_a_callbacks_error_or_ctrl_c_reaches_the_caller_after_saving(tmp_path, callback, raised):
    with pytest.raises(raised):
        train(tmp_path, settings={"eval.every": 100, "run.steps": 1e6}, callbacks=[callback])
    assert checkpoint(tmp_path).manifest["progress"]["env_steps"] == summary(tmp_path)["env_steps"] > 0


def test_the_callers_hydra_threads_and_environment_are_left_alone(tmp_path):
    threads, environment = torch.get_num_threads(), dict(os.environ)
    with hydra.initialize_config_dir(str(tmp_path), version_base="1.3"):
        theirs = GlobalHydra.instance().hydra
        train(tmp_path / "run", settings={"learner.threads": threads + 1})
        assert GlobalHydra.instance().hydra is theirs
    assert (torch.get_num_threads(), dict(os.environ)) == (threads, environment)


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ("CartPole-v1", {"algo.lrr": 1}, "Did you mean algo.lr"),
        ("CartPole-v1", {"algo": "dreamer"}, "Unknown algo 'dreamer'"),
        ("CartPole-v1", {"env.kwargs.thing": object()}, "env.kwargs.thing=.* cannot be"),
        ("CartPole-v1", {"env.kwargs": {"costs": {1: {2.0}}}}, r"env.kwargs.costs.1=\{2.0\} cannot be"),
        ("CartPole-v1", {"algo.encoder_kwargs": {"activation": torch.nn.ReLU}}, "cannot be"),
        (lambda size: None, {}, "required positional argument: 'size'"),
        (gym.make("CartPole-v1"), {}, "an id or a factory"),
        (lambda: 3, {}, "gymnasium.Env"),
    ],
)
def test_bad_input_raises_before_anything_is_written(tmp_path, env, settings, message):
    with pytest.raises(paceline.UsageError, match=message):
        train(tmp_path / "run", env, settings)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("run", sorted(ROOT.glob("tests/fixtures/format-*/*/")), ids=lambda path: path.name)
def test_stored_runs_load(run):
    env_id = checkpoint(run).manifest["config"]["env"]["id"]
    env = pkgutil.resolve_name(env_id)() if ":" in env_id else gym.make(env_id)
    assert env.action_space.contains(paceline.load(run).act(env.reset(seed=0)[0]))
