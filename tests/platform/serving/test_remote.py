"""Whole runs of `env=remote`."""

import json
import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import psutil
import pytest
from gymnasium import spaces

import paceline
from paceline.envs.plain_spaces import plain_spaces
from paceline.envs.remote.env import RemoteEnv
from paceline.platform.cli import main
from paceline.web.access import TOKEN_VARIABLE
from paceline.web.server import listen
from tests.support.callers import REMOTE, Caller, hosting, simulators
from tests.support.commands import ROOT, events, require_program, rows, spawn, summary, train, wait_until
from tests.support.ports import free_port
from tests.support.set_tasks import Largest

CONTINUOUS = *REMOTE[:2], "env.kwargs.action={low:[-3],high:[3]}"
MEMORY = "algo.recurrent=gru", "algo.sequence_length=8", "env.frame_stack=2"


class Echo(gym.Env):
    """Pays 1 for repeating its cue, five times, at a cost of 2. A mask allows only the right answer."""

    def __init__(self, masked=False):
        self.masked = masked

    def ask(self):
        self.cue = int(self.np_random.integers(2))
        return [self.cue], {"cost": 2} | ({"action_mask": [1 - self.cue, self.cue]} if self.masked else {})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.ask()

    def step(self, action):
        reward, self.steps = float(np.round(action).item() == self.cue), self.steps + 1
        observation, info = self.ask()
        return observation, reward, self.steps == 5, False, info


@pytest.mark.parametrize(
    "settings",
    [
        ("algo=rainbow", *REMOTE, *MEMORY, "algo.actor_priorities=true", "env.kwargs.masked=true"),
        (
            "algo=ppo",
            *REMOTE,
            *MEMORY,
            "algo.batch_size=32",
            "env.kwargs.masked=true",
            "algo.limits={cost:20}",
        ),
        ("algo=a3c", *CONTINUOUS),
        ("algo=td3", *CONTINUOUS),
        ("algo=td7", *CONTINUOUS),
        ("algo=sac", *CONTINUOUS, "algo.limits={cost:20}"),
        ("algo=flashsac", *CONTINUOUS),
    ],
    ids=lambda settings: settings[0],
)
def test_every_algorithm_trains_and_is_scored(tmp_path, settings):
    port, masked = free_port(), "env.kwargs.masked=true" in settings
    with simulators(port, lambda: Echo(masked)) as statuses:
        assert (
            train(tmp_path, *settings, f"env.kwargs.port={port}", "eval.every=100", "learner.graph=false")
            == 0
        )
    result = summary(tmp_path)
    assert statuses == [410, 410] and result["updates"] > 0 and result["env_steps"] >= 200
    assert result["eval_stats"]["total.cost"] == 10 and result["eval_stats"]["length"] == 5
    assert not masked or {result["eval_return"], *(row["return"] for row in rows(tmp_path, "episodes"))} == {
        5
    }


def test_a_simulator_may_have_its_policy_pick_from_a_set(tmp_path):
    items = "env.kwargs.observation={items:{size:{low:0,high:100,shape:[]},colour:{choices:2}}}"
    port, picking = (
        free_port(),
        ("env.kwargs.action={choices:40}", "env.kwargs.masked=true", "algo.picks=observation"),
    )
    with simulators(port, Largest) as statuses:
        assert train(tmp_path, "env=remote", items, *picking, f"env.kwargs.port={port}", "run.steps=64") == 0
    assert statuses == [410, 410] and summary(tmp_path)["updates"] > 0
    assert {row["return"] for row in rows(tmp_path, "episodes")} == {0, 1}  # A forbidden pick costs 100.


def test_a_space_is_declared_as_it_is_described():
    row = spaces.Box(-np.inf, 1, (2,), np.float64)
    graphs = {"bare": spaces.Graph(spaces.Discrete(3, start=1), None), "full": spaces.Graph(row, row)}
    observed = spaces.Dict(
        graphs | {"camera": spaces.Box(0, 255, (40, 40), np.uint8), "set": spaces.Sequence(row)}
    )
    acted = spaces.MultiDiscrete([2, 3], start=[0, -1])
    env = RemoteEnv(**json.loads(json.dumps(plain_spaces(observed, acted))))
    assert (env.observation_space, env.action_space) == (observed, acted)


def test_a_stopped_run_resumes_on_another_port_and_ends_when_its_simulators_have_left(tmp_path, capsys):
    port, settings = free_port(), (*REMOTE, "eval.every=50", "run.steps=null")

    def stop_once_evaluated():
        wait_until(lambda: any(tmp_path.glob("checkpoints/best-0*")))
        os.kill(os.getpid(), signal.SIGTERM)

    with simulators(port, Echo) as statuses, ThreadPoolExecutor() as pool:
        pool.submit(stop_once_evaluated)
        assert train(tmp_path, *settings, f"env.kwargs.port={port}") == 128 + signal.SIGTERM
    steps, port = summary(tmp_path)["env_steps"], free_port()
    assert statuses == [503, 503] and summary(tmp_path)["status"] == "stopped"

    def take_one_step():
        caller = Caller(port).wait_until_healthy()
        return caller.act([0]), caller.act([1], reward=1)

    with ThreadPoolExecutor() as pool:
        pool.submit(take_one_step)
        again = f"env.kwargs.port={port}", "env.kwargs.patience=4", "run.resume=true", "eval.every=9999"
        assert train(tmp_path, *settings, *again) == 0
    result = summary(tmp_path)
    assert (result["status"], result["env_steps"]) == ("finished", steps + 1) and result["best_step"]
    assert "no simulator has called for 4 s" in events(tmp_path) and "former-best" not in events(tmp_path)
    assert paceline.load(tmp_path).act([0]) in (0, 1)
    for command in (["eval"], ["record", "--out", str(tmp_path / "data")]):
        assert main([command[0], str(tmp_path), *command[1:]]) == 2
        assert "Run it against `paceline serve`" in capsys.readouterr().err


def test_the_cpp_simulator_trains_by_calling_in_and_then_runs_against_serve(tmp_path, monkeypatch):
    require_program("g++")
    monkeypatch.setenv(TOKEN_VARIABLE, "secret")
    source, dock, port = ROOT / "examples/calling_in/dock.cpp", tmp_path / "dock", free_port()
    assert len(source.read_text().splitlines()) < 100
    subprocess.run(["g++", "-Wall", "-Werror", "-o", dock, source], check=True)

    def simulate():
        assert Caller(port, headers={"Authorization": "Bearer secret"}).wait_until_healthy()
        assert Caller(port).post([0])[0] == 401
        return subprocess.run([dock, f"http://127.0.0.1:{port}"]).returncode

    declared = {"port": port, "observation": {"low": [-1], "high": [1]}, "action": {"choices": 3}}
    settings = {"env": "remote", "env.kwargs": declared, "runtime": "inline", "run.dir": tmp_path / "run"}
    settings |= {"algo": "ppo", "algo.batch_size": 128, "algo.gamma": 0.5, "algo.lr": 3e-3, "run.steps": 2500}
    with ThreadPoolExecutor() as pool:
        exits = [pool.submit(simulate) for _ in range(3)]
        paceline.train(settings=settings)
    assert [status.result() for status in exits] == [0, 0, 0]
    with hosting(paceline.policy_app(tmp_path / "run")) as port:
        said = subprocess.check_output([dock, f"http://127.0.0.1:{port}", "50"], text=True)
    assert float(said.split()[-1]) > -3  # Random actions return about -5.2, and the best about -1.1.


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (["env=remote"], "env.kwargs.observation: Field required"),
        ([*REMOTE, "env.kwargs.prot=1"], "env.kwargs.prot"),
        ([*REMOTE, "env.kwargs.action={choices:0}"], "env.kwargs.action is no space"),
        ([*REMOTE, "env.kwargs.observation={low:[0,0],high:[1]}"], "shapes [[2], [1]]"),
        ([*CONTINUOUS, "env.kwargs.masked=true"], "needs an action that has choices"),
        ([*REMOTE, "env.kwargs.host=0.0.0.0"], "needs a token"),
        ([*REMOTE, "env.kwargs.port=BUSY"], "Choose another env.kwargs.host or env.kwargs.port"),
        ([*REMOTE, "env.wrappers=[gymnasium.wrappers:Autoreset]"], "'env=remote' with 'wrappers'"),
        ([*REMOTE, "replay.hindsight=true"], "'env=remote' with 'hindsight'"),
        ([*REMOTE, "-m", "seed=0,1", "hydra/launcher=ray"], "'env=remote' with 'parallel jobs'"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(
    tmp_path, capsys, monkeypatch, settings, words
):
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)
    with listen("127.0.0.1", 0) as busy:
        assert (
            train(tmp_path / "run", *(s.replace("BUSY", str(busy.getsockname()[1])) for s in settings)) == 2
        )
    assert words in capsys.readouterr().err and not (tmp_path / "run/config.yaml").exists()


def test_on_ray_simulators_outlive_an_actor_and_the_policy_is_learned(tmp_path):
    port, sizes = free_port(), ("algo.batch_size=128", "algo.gamma=0", "algo.lr=3e-3", "actors.envs=2")
    limits = "run.target_return=5", "eval.every=1500", "actors.cpus=0"
    run = spawn(
        "train", "algo=ppo", *REMOTE, f"env.kwargs.port={port}", f"run.dir={tmp_path}", *sizes, *limits
    )
    try:
        idle = [Caller(port, f"idle {i}").wait_until_healthy(240) for i in range(4)]
        wait_until(lambda: len(idle[0].request("/health")[1]["sessions"]) == 2)
        assert [caller.act([0]) in (0, 1) for caller in idle] == [True] * 4
        assert idle[0].request("/health")[1]["sessions"] == [2, 2]
        actors = [p for p in run.children(recursive=True) if re.match("ray::ActorWorker", title(p))]
        actors[0].kill()
        assert [caller.act([1], reward=0, truncated=True) for caller in idle] == [None] * 4
        wait_until(lambda: "Replacing actor" in events(tmp_path))
        with simulators(port, Echo, count=4) as statuses:
            said = run.communicate()[0]
    finally:
        if run.poll() is None:
            run.terminate()
    assert run.returncode == 0 and statuses == [410] * 4, said
    assert (summary(tmp_path)["eval_return"], summary(tmp_path)["restarts"]) == (5, 1)


def title(process):
    try:
        return " ".join(process.cmdline())
    except psutil.NoSuchProcess:
        return ""
