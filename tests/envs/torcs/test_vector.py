import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import psutil
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode

from paceline.envs.torcs.vector import TorcsVectorEnv

ENV_ID = "paceline/Torcs-v0"


@pytest.mark.parametrize("control", ["pedal", "discrete"])
def test_eight_match_gymnasiums_own_vector_env(install, closing, control):
    keywords = {"control": control, "start": "rolling", "time_limit": 2.5}
    ours = closing(gym.make_vec(ENV_ID, 8, **keywords))
    theirs = closing(gym.make_vec(ENV_ID, 8, "sync", {"autoreset_mode": AutoresetMode.SAME_STEP}, **keywords))
    assert isinstance(ours, TorcsVectorEnv)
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


def test_a_killed_simulator_process_truncates_only_its_own_episode(install, closing):
    envs = closing(gym.make_vec(ENV_ID, 3))
    envs.reset(seed=0)
    os.kill(envs.envs[1].process.popen.pid, signal.SIGKILL)
    with pytest.warns(RuntimeWarning, match="cut short"):
        *_, truncated, info = envs.step(np.zeros((3, 2)))
    assert truncated.tolist() == [False, True, False]
    assert info["final_info"]["end"][1] == "fault"
    for _ in range(20):
        info = envs.step(np.array([[0, 0.5]] * 3))[4]
    assert (info["speed"] > 3).all()
