import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import gymnasium as gym
import numpy as np
import psutil
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode

from paceline.envs.torcs.vector import TorcsVectorEnv

ENV_ID = "paceline/Torcs-v0"


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})


def processes_of(envs):
    return [env.process.popen.pid for env in envs.envs]


@pytest.mark.parametrize(
    "keywords",
    [
        {"control": "discrete"},
        {"track": ["g-track-1", "michigan"], "sensors": ["focus", "track", "z"]},
        {"track": "e-track-5", "sensors": ["rivals"], "ghosts": 1, "mirror": True},
    ],
)
def test_eight_in_two_processes_match_eight_apart(install, closing, keywords):
    keywords = {"start": "rolling", "time_limit": 2.5} | keywords
    ours = closing(gym.make_vec(ENV_ID, 8, **keywords))
    theirs = closing(gym.make_vec(ENV_ID, 8, "sync", {"autoreset_mode": AutoresetMode.SAME_STEP}, **keywords))
    assert isinstance(ours, TorcsVectorEnv) and len(set(processes_of(ours))) == 2
    assert ours.metadata["autoreset_mode"] == AutoresetMode.SAME_STEP
    assert data_equivalence(ours.reset(seed=3), theirs.reset(seed=3), exact=True)
    ours.action_space.seed(0)
    ends = np.zeros(2, int)
    for _ in range(60):
        actions = ours.action_space.sample()
        step, expected = ours.step(actions), theirs.step(actions)
        assert data_equivalence(step[:4], expected[:4], exact=True)
        assert _plain(step[4]) == _plain(expected[4])
        ends += np.sum(step[2:4], axis=1)
    assert ends.all()


def _plain(value):
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, np.ndarray) else value


def test_gymnasiums_step_limit_truncates(install, closing):
    envs = closing(gym.make_vec(ENV_ID, 1, max_episode_steps=3))
    envs.reset(seed=0)
    assert [envs.step(np.zeros((1, 2)))[3][0] for _ in range(6)] == [False, False, True] * 2


def test_later_simulators_step_while_the_first_is_held_up(install, closing):
    envs = closing(gym.make_vec(ENV_ID, 2))
    envs.reset(seed=0)
    first, second = (psutil.Process(env.process.popen.pid) for env in envs.envs)
    replies = second.io_counters().write_count
    with ThreadPoolExecutor() as pool:
        first.suspend()
        stepping = pool.submit(envs.step, np.zeros((2, 2)))
        deadline = time.monotonic() + 10
        while second.io_counters().write_count == replies and time.monotonic() < deadline:
            time.sleep(0.01)
        answered, finished = second.io_counters().write_count > replies, stepping.done()
        first.resume()
    assert answered and not finished


def test_races_with_robots_have_a_process_each(install, closing):
    assert len(set(processes_of(closing(gym.make_vec(ENV_ID, 3, opponents=1))))) == 3


def test_a_killed_simulator_process_truncates_only_its_own_cars_episodes(install, closing):
    envs = closing(gym.make_vec(ENV_ID, 3))
    envs.reset(seed=0)
    os.kill(processes_of(envs)[0], signal.SIGKILL)
    with pytest.warns(RuntimeWarning, match="cut short"):
        *_, truncated, info = envs.step(np.zeros((3, 2)))
    assert truncated.tolist() == [True, True, False]
    assert info["final_info"]["end"][:2].tolist() == ["fault"] * 2
    for _ in range(20):
        info = envs.step(np.array([[0, 0.5]] * 3))[4]
    assert (info["speed"] > 3).all() and len(set(processes_of(envs))) == 2


def test_nan_physics_spares_the_other_cars_of_its_process(altered_car, closing):
    altered_car(lambda car: re.sub(rb'(val="7000"\s*/>\s*<attnum name="Tq"[^>]*val=")[\d.]+', rb"\1nan", car))
    envs = closing(gym.make_vec(ENV_ID, 3, track="b-speedway", start="standing"))
    envs.reset(seed=0)
    before, ended = processes_of(envs), np.zeros(3, bool)
    with pytest.warns(RuntimeWarning, match="NaN"):
        for _ in range(40):  # The engine's torque is NaN at high revs.
            *_, truncated, info = envs.step(np.array([[0, 1], [0, 0.2], [0, 0.2]]))
            ended |= truncated
    assert ended.tolist() == [True, False, False] and processes_of(envs) == before
    assert info["distance"][1] == info["distance"][2] > 3


@pytest.mark.parametrize("is_sent", [False, True])
def test_a_reset_recovers_from_an_interrupted_step(install, closing, is_sent):
    envs = closing(gym.make_vec(ENV_ID, 4))
    expected, _ = envs.reset(seed=1)
    envs.envs[1].begin_step([1.0, 1.0])
    if is_sent:
        envs._send()
    with nullcontext() if is_sent else pytest.warns(RuntimeWarning, match="Restarting"):
        np.testing.assert_array_equal(envs.reset(seed=1)[0], expected)
