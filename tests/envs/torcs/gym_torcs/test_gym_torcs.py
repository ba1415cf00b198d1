"""gym-torcs 0.1.1 ends only the processes it launched, by their ids, so these leave other TORCS alone."""

import os
import socket
import subprocess
import sys

import gymnasium as gym
import numpy as np
import psutil
import pytest

from paceline.core.errors import UsageError
from paceline.envs.torcs.gym_torcs import host as gym_torcs_host
from paceline.envs.torcs.gym_torcs.host import PACKAGE_PORT, write_launcher
from tests.envs.torcs.drivers import play
from tests.envs.torcs.support import all_end
from tests.support.commands import require

ENV_ID = "paceline/GymTorcs-v0"

THE_PACKAGE_ALONE = """
from gym_torcs.torcs_env import TorcsEnv

env = TorcsEnv(throttle=True, rendering=False)
for relaunch in (False, False, True):
    env.reset(relaunch=relaunch)
    done, steps = False, 0
    while not done:
        observation, reward, done, _ = env.step([-0.1, 1.0])
        steps += 1
    print("episode", steps, reward, observation.trackPos, env.torcs_process_id)
"""


def steer(observation):
    return [10 * observation[0] - 0.5 * observation[20]]


def test_the_package_alone_runs_episodes_through_a_launcher(gym_torcs_package, tmp_path):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        try:
            probe.bind(("127.0.0.1", PACKAGE_PORT))
        except OSError:
            require(False, f"port {PACKAGE_PORT} to be free")
    write_launcher(tmp_path, PACKAGE_PORT, "g-track-1", "car1-trb1")
    environment = {**os.environ, "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    # The output ends only when the server does, and the script leaves it to notice that its caller is gone.
    output = subprocess.check_output(
        [sys.executable, "-c", THE_PACKAGE_ALONE],
        env=environment,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=90,
    )
    episodes = [line.split()[-4:] for line in output.splitlines() if "episode " in line]
    first, restarted, relaunched = episodes
    assert int(first[0]) > 50 and float(first[1]) == -1 and float(first[2]) < -1
    assert restarted == first
    assert relaunched[:3] == first[:3] and relaunched[3] != first[3]


def test_two_adapters_run_at_once_and_clean_up(gym_torcs_package, closing, capfd):
    before = set(psutil.Process().children(recursive=True))
    lapping, crashing = closing(gym.make(ENV_ID, track="e-track-5")), closing(gym.make(ENV_ID, throttle=True))
    assert crashing.reset()[0] in crashing.observation_space

    *_, terminated, truncated, info = play(lapping, steer)[-1]
    assert (terminated, truncated) == (False, True)
    assert info["episode_stats"]["laps"] == 1 and info["distance"] > 1600

    first, second = (play(crashing, lambda _: np.array([-0.1, 1], np.float32)) for _ in range(2))
    assert first[-1][1:4] == (-1, True, False)
    assert len(first) == len(second) > 50

    launched = set(psutil.Process().children(recursive=True)) - before
    lapping.close()
    crashing.close()
    assert len(launched) == 4 and all_end(launched)
    assert capfd.readouterr().out == ""


def test_a_killed_server_truncates_the_episode_and_a_reset_recovers(gym_torcs_package, closing, monkeypatch):
    monkeypatch.setattr(gym_torcs_host, "SILENT_SECONDS", 2)
    before = set(psutil.Process().children())
    env = closing(gym.make(ENV_ID))
    env.reset()
    (server,) = set(psutil.Process().children()) - before
    server.kill()
    with pytest.warns(RuntimeWarning, match="server is gone"):
        assert env.step([0.0])[2:4] == (False, True)
    assert play(env, steer, steps=100)[-1][4]["distance"] > 1


def test_a_torcs_that_never_answers_is_reported(gym_torcs_package, closing, monkeypatch):
    monkeypatch.setattr(gym_torcs_host, "SILENT_SECONDS", 1)
    monkeypatch.setattr(gym_torcs_host, "LAUNCH_SECONDS", 0.5)
    env = closing(gym.make(ENV_ID))
    monkeypatch.setattr(sys, "executable", "true")  # The launcher now starts nothing.
    with pytest.raises(UsageError, match="did not answer"):
        env.reset()


def test_bad_keywords_are_refused(gym_torcs_package):
    with pytest.raises(UsageError, match=r"does not take vision.*lap_limiter"):
        gym.make(ENV_ID, vision=True)
    with pytest.raises(UsageError, match="g-track-1"):
        gym.make(ENV_ID, track="monza")


def test_a_missing_package_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "gym_torcs.torcs_env", None)
    with pytest.raises(UsageError, match=r"\[gym-torcs\]"):
        gym.make(ENV_ID)
