"""Runs on simulators that have no single environment, from planning to the exported file."""

import json
import os

import gymnasium as gym
import numpy as np
import onnxruntime
import psutil
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete

import paceline
from paceline.core.errors import UsageError
from paceline.core.naming import name_of
from paceline.envs.actions import bounded
from paceline.envs.batched import building
from paceline.envs.batched.places import Place
from paceline.envs.source import is_plain_factory
from paceline.platform.cli import main
from paceline.platform.planning.environments import name_guessed_bound
from paceline.platform.planning.resolve import resolve
from paceline.platform.runtimes.assembly import actor_factory
from tests.envs.batched import stand_ins
from tests.support.commands import TINY_SETTINGS, checkpoint, events, rows, train

MADE = stand_ins.__name__
INLINE = TINY_SETTINGS | {"runtime": "inline", "algo": "ppo", "env.action_bound": 2}


def plan_of(env_id, algo="ppo", **env):
    return resolve({"algo": {"name": algo}, "env": {"id": env_id, "action_bound": 2} | env})


def evaluated(capfd, folder, *arguments):
    capfd.readouterr()
    assert main(["eval", str(folder), "--json", *arguments]) == 0
    return json.loads(capfd.readouterr().out)


def test_a_vec_env_is_learned_evaluated_resumed_loaded_and_exported(tmp_path, capfd):
    folder, file = tmp_path / "run", str(tmp_path / "policy.onnx")
    sizes = "actors.envs=32", "actors.rollout=4", "algo.batch_size=128", "algo.lr=0.01", "algo.gamma=0.2"
    settings = f"env.id={MADE}:Signs", "algo=ppo", *sizes, "eval.every=2048", "eval.episodes=12"
    assert train(folder, *settings, "run.steps=2048") == 0
    assert train(folder, *settings, "run.resume=true", "run.steps=2560") == 0
    assert {episode["length"] for episode in rows(folder, "episodes")} == {4}
    assert [row["eval/return"] for row in rows(folder) if "eval/return" in row][-1] == 4
    assert evaluated(capfd, folder, "env.kwargs.pay=2")["returns"] == [8] * 12

    cues, agent = np.float32([[-0.5], [0.5]]), paceline.load(folder)
    actions = np.array([agent.act({"policy": cue}) for cue in cues])
    assert (actions / cues > 0).all() and (abs(actions) > 1).all()  # PPO leaves the actions unbounded.
    assert main(["export", str(folder), "--out", file]) == 0
    exported = onnxruntime.InferenceSession(file).run(None, {"observation.policy": cues})[0]
    np.testing.assert_allclose(exported, actions, atol=1e-5)

    for arguments, feature in [
        (["eval", str(folder), "--baseline", "numpy:sign"], "eval --baseline"),
        (["eval", str(folder), "--video", str(tmp_path / "film.mp4")], "eval --video"),
        (["record", str(folder), "--out", str(tmp_path / "data")], "paceline record"),
        (["record", "numpy:sign", settings[0], "--out", str(tmp_path / "data")], "paceline record"),
    ]:
        assert main(arguments) == 2 and f"'batched simulator' with '{feature}'" in capfd.readouterr().err


def test_a_seeded_run_repeats_however_often_it_is_evaluated(tmp_path):
    def returns(every):
        result = paceline.train(
            stand_ins.Signs, INLINE | {"run.dir": tmp_path / str(every), "eval.every": every, "run.steps": 96}
        )
        return [episode["return"] for episode in rows(result.run_dir, "episodes")]

    assert len(set(seldom := returns(1000))) > 1 and returns(16) == seldom


def test_a_stored_run_may_name_a_simulators_class_but_no_other_callable():
    names = "Signs", "Vector", "IsaacLab", "World"
    assert [name for name in names if is_plain_factory(f"{MADE}:{name}")] == ["World"]


def test_an_id_may_have_only_a_vector_entry_point(monkeypatch):
    entry = "tests.support.simulators:TorchPendulums"
    spec = gym.envs.registration.EnvSpec(
        "Only-v0", vector_entry_point=entry, kwargs={"max_episode_length": 7}
    )
    monkeypatch.setitem(gym.registry, spec.id, spec)
    plan = plan_of(spec.id)
    assert plan.source.batched.place == Place("torch", "cpu") and plan.spaces[1] == Box(-2, 2, (1,))
    simulator = plan.source.make_batched(5)
    assert (simulator.count, simulator.env.max_episode_length) == (5, 7)
    with pytest.raises(UsageError, match=r"these env\.kwargs: devcie\. Did you mean device\?"):
        plan_of(spec.id, kwargs={"devcie": "cpu"})


@pytest.mark.parametrize(
    "factory",
    [lambda: gym.make_vec("CartPole-v1", 3), lambda **_: stand_ins.IsaacLab(3), lambda: stand_ins.RslRl(3)],
)
def test_a_factory_may_fix_the_number_of_copies(factory, tmp_path):
    settings = INLINE | {"run.dir": tmp_path / "run", "eval.every": 48, "eval.episodes": 4, "run.steps": 48}
    with pytest.raises(UsageError, match=r"always has 3 copies, and not actors\.envs=2"):
        paceline.train(factory, settings | {"run.dir": tmp_path / "refused"})
    del settings["actors.envs"], settings["algo.batch_size"]
    assert paceline.train(factory, settings).eval_return is not None
    assert checkpoint(tmp_path / "run").manifest["config"]["actors"]["envs"] == 3


@pytest.mark.parametrize("count", [building.TRIAL_COPIES, 7])
def test_any_number_of_copies_can_be_the_fixed_one(count):
    built_in = plan_of(name_of(lambda: stand_ins.Vector(count)))
    given = plan_of(f"{MADE}:Vector", kwargs={"num_envs": count})
    assert built_in.config.actors.envs == given.config.actors.envs == count


def test_a_batch_of_one_that_is_presented_as_single_stays_an_ordinary_environment():
    def make():
        env = gym.make("Pendulum-v1")
        env.num_envs, env.single_action_space = 1, env.action_space
        return env

    assert plan_of(name_of(make)).source.batched is None


@pytest.mark.parametrize(("algo", "time_outs"), [("ppo", [0, 1, 2]), ("td3", [0, 1, -1])])
def test_only_replay_drops_a_lost_time_out(algo, time_outs):
    factory = actor_factory(
        resolve({"algo": {"name": algo}, "env": {"id": f"{MADE}:IsaacLab", "action_bound": 2}})
    )
    (stream,) = factory.make_actor(0, factory.make_envs()).stepper.streams
    steps = [stream.step(np.ones((stream.size, 1), "f"), {}) for _ in range(3)]
    assert [step.episode_step[1] for step in steps] == time_outs and steps[0].reward[1] == 2


@pytest.fixture
def lonely(monkeypatch):
    """A factory that works once in a process, and whose simulator names that process in its info."""

    def make(num_envs):
        if os.environ["BUILT_IN"] == str(os.getpid()) or num_envs == 5:
            raise RuntimeError("There is one already.")
        os.environ["BUILT_IN"] = str(os.getpid())
        env = gym.make_vec("CartPole-v1", num_envs, max_episode_steps=3)
        step, info = env.step, {"pid": np.full(num_envs, os.getpid()), "handle": (_ for _ in ())}
        env.step = lambda actions: (*step(actions)[:4], info)
        return env

    monkeypatch.setattr(building, "_built_here", set())
    monkeypatch.setenv("BUILT_IN", "no process")
    return make


def test_training_gets_the_only_simulator_that_its_process_can_have(lonely, tmp_path):
    lonely.one_per_process = True
    paceline.train(
        lonely, INLINE | {"run.dir": tmp_path, "run.steps": 12, "eval.every": 1000, "actors.count": 1}
    )
    last = {name: value for row in rows(tmp_path) for name, value in row.items()}
    assert last["episode/pid"] == os.getpid() != last["eval/pid"] and last["eval/return"] == 3


def test_a_second_build_that_fails_is_tried_in_another_process(lonely):
    source = plan_of(name_of(lonely)).source
    with source.make_batched(3) as simulator:
        simulator.reset(0)
        step = simulator.step(torch.ones(3, dtype=torch.long))
        assert step.reward.tolist() == [1] * 3 and os.getpid() not in step.info["pid"]
    assert not psutil.pid_exists(int(step.info["pid"][0]))
    with pytest.raises(RuntimeError, match="There is one already"):
        source.make_batched(5)


@pytest.mark.parametrize(
    ("setting", "feature"),
    [
        ("env.wrappers=[gymnasium.wrappers:ClipAction]", "wrappers"),
        ("env.training_wrappers=[gymnasium.wrappers:ClipAction]", "wrappers"),
        ("env.curriculum={pay:2}", "curriculum"),
        ("replay.hindsight=true", "hindsight"),
    ],
)
def test_what_needs_single_environments_is_refused(setting, feature, tmp_path, capsys):
    assert train(tmp_path / "run", f"env.id={MADE}:Signs", "env.action_bound=1", "algo=td3", setting) == 2
    assert f"Cannot combine 'batched simulator' with '{feature}'" in capsys.readouterr().err


class Unbounded(gym.Env):
    observation_space, action_space = Box(0, 1, (1,)), Box(np.float32([-np.inf, 1]), np.float32([np.inf] * 2))


def test_unbounded_actions_take_the_bound_that_is_given(monkeypatch):
    env_id = name_of(Unbounded)
    assert plan_of(env_id).spaces[1] == Box(np.float32([-2, 1]), np.float32([2, 2]))
    with pytest.raises(UsageError, match=r"infinite bounds.*set env\.action_bound"):
        plan_of(env_id, action_bound=None)
    with monkeypatch.context() as wholly, pytest.raises(UsageError, match=r"set env\.action_bound"):
        wholly.setattr(Unbounded, "action_space", stand_ins.ACTED)
        plan_of(env_id, action_bound=None)
    with pytest.raises(UsageError, match=r"env\.action_bound=0\.5 leaves no action"):
        plan_of(env_id, action_bound=0.5)
    plan = plan_of(f"{MADE}:Signs", "sac", action_bound=None)
    assert plan.spaces[1] == Box(-1, 1, (1,))
    assert "sac keeps them within ±1. Set" in name_guessed_bound(plan.config, plan.source)[0]
    largest, own = np.finfo("f").max, {"choice": Discrete(2), "wide": Box(-7, 7, (1,))}
    assert bounded(Dict(own | {"open": Box(-largest, largest, (1,))}), 3) == Dict(
        own | {"open": Box(-3, 3, (1,))}
    )


def test_a_resumed_run_keeps_its_bound(tmp_path):
    settings = f"env.id={MADE}:IsaacLab", "algo=td3"
    assert train(tmp_path, *settings, "env.action_bound=3", "run.steps=16") == 0
    assert train(tmp_path, *settings, "run.resume=true", "run.steps=32") == 0
    assert checkpoint(tmp_path).manifest["config"]["env"]["action_bound"] == 3
    assert "declares no bounds" not in events(tmp_path)
