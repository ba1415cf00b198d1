import os
import re
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest

from paceline.core.errors import UsageError
from paceline.envs.torcs.engine.install import PREFIX_VARIABLE
from paceline.envs.torcs.engine.track import TrackShapeReader
from paceline.envs.torcs.parallel import parallel_env
from paceline.envs.torcs.process.handle import SimulatorLostError, SimulatorProcess
from tests.envs.torcs.drivers import play
from tests.envs.torcs.support import all_end
from tests.support.commands import ROOT, require

MAKE = "import gymnasium, paceline.envs; env = gymnasium.make('paceline/Torcs-v0'); env.reset()"


def test_no_torcs_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setenv(PREFIX_VARIABLE, str(tmp_path))
    with pytest.raises(UsageError, match="apt install torcs"):
        gym.make("paceline/Torcs-v0")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"trak": "forza"}, "keyword argument 'trak'.*track"),
        ({"control": "joystick"}, "joystick.*pedal"),
        ({"sensors": ["angle", "lidar"]}, "lidar.*trackPos"),
        ({"sensors": []}, "nothing to observe"),
        ({"reward": ["progress"]}, "reward.*gym_torcs"),
        ({"preset": "f1"}, "preset.*gym_torcs"),
        ({"track": []}, "track is empty"),
        ({"track": 3}, "name or a list"),
        ({"action_repeat": 0}, "positive whole number"),
        ({"laps": 1.5}, "positive whole number"),
        ({"time_limit": float("nan")}, "positive number"),
        ({"backend": "scr", "port": 70_000}, "not an address"),
        ({"backend": "scr", "start": "random", "sensors": ["curvature"]}, "start, the curvature sensor"),
    ],
)
def test_a_bad_keyword_is_named_with_its_remedy(keywords, message):
    with pytest.raises(UsageError, match=message):
        gym.make("paceline/Torcs-v0", **keywords)


def test_an_unknown_track_or_car_lists_the_real_ones(make):
    with pytest.raises(UsageError, match=r"no track 'monza'.*aalborg.*g-track-1.*wheel-2"):
        make(track=["forza", "monza"])
    with pytest.raises(UsageError, match=r"no car 'tractor'.*car1-trb1.*p406"):
        make(car="tractor")


@pytest.mark.parametrize(
    ("real", "moved"),
    [
        ("red_line=(1356", "red_line=(1360"),
        ("segment_count=(48", "segment_count=(52"),
        ("next=(232", "next=(208"),
        (
            "parameters=(848, c_void_p),\n        robot_number=(856, c_int",
            "parameters=(852, c_void_p",
        ),  # This offset crashes TORCS.
    ],
)
def test_a_different_struct_layout_is_reported(install, tmp_path, real, moved):
    shutil.copytree(ROOT / "paceline", tmp_path / "paceline")
    layout = tmp_path / "paceline/envs/torcs/engine/layout.py"
    layout.write_text(layout.read_text().replace(real, moved))
    result = subprocess.run([sys.executable, "-c", MAKE], cwd=tmp_path, capture_output=True, text=True)
    assert re.match(r".*UsageError: .*struct layout", result.stderr.splitlines()[-1])


def test_nan_physics_ends_the_episode_and_a_reset_recovers(altered_car, make):
    altered_car(lambda car: re.sub(rb'(val="7000"\s*/>\s*<attnum name="Tq"[^>]*val=")[\d.]+', rb"\1nan", car))
    env = make(track="b-speedway", start="standing")
    with pytest.warns(RuntimeWarning, match="NaN"):
        steps = play(env, lambda _: [0, 1])  # The engine's torque is NaN at high revs.
    assert steps[-1][2:4] == (False, True) and steps[-1][4]["end"] == "fault"
    assert all(np.isfinite([*step[0], step[1], step[4]["distance"]]).all() for step in steps)
    assert play(env, lambda _: [0, 0.2], steps=30)[-1][4]["distance"] > 3


def test_a_killed_simulator_process_truncates_the_episode_and_a_reset_recovers(make):
    env = make()
    expected = play(env, steps=20)[-1]
    os.kill(env.process.popen.pid, signal.SIGKILL)
    with pytest.warns(RuntimeWarning, match="ended with status -9"):
        observation, reward, terminated, truncated, _ = env.step([0, 1])
    assert (reward, terminated, truncated) == (0, False, True)
    np.testing.assert_array_equal(observation, expected[0])
    assert play(env, steps=20)[-1][4] == expected[4]

    os.kill(env.process.popen.pid, signal.SIGKILL)
    with pytest.warns(RuntimeWarning, match="Restarting"):
        assert play(env, steps=20)[-1][4] == expected[4]


def test_a_race_of_several_cars_survives_a_killed_simulator_process(install, closing):
    env = closing(parallel_env(cars=2))
    _, expected = env.reset(seed=0)
    os.kill(env._env.process.popen.pid, signal.SIGKILL)
    with pytest.warns(RuntimeWarning, match="Restarting"):
        assert env.reset(seed=0)[1] == expected
    os.kill(env._env.process.popen.pid, signal.SIGKILL)
    with pytest.warns(RuntimeWarning, match="cut short"):
        truncated = env.step(dict.fromkeys(env.agents, (0, 1)))[3]
    assert truncated == {"car_0": True, "car_1": True} and not env.agents


def test_a_hung_simulator_process_is_given_up_on(install):
    process = SimulatorProcess(install, TrackShapeReader, install, timeout=2)
    os.kill(process.popen.pid, signal.SIGSTOP)
    with pytest.raises(SimulatorLostError, match="stopped answering"):
        process.call(TrackShapeReader.edges, "forza")
    assert process.popen.returncode == -signal.SIGKILL


def test_an_interrupted_step_leaves_no_stale_reply(make):
    env = make()
    expected, _ = env.reset(seed=1)
    env.begin_step([1.0, 1.0])
    np.testing.assert_array_equal(env.reset(seed=1)[0], expected)


def test_the_simulator_process_and_its_xvfb_die_with_a_killed_owner_despite_its_forks(install, xvfb):
    script = (
        "import gymnasium, os, paceline.envs, sys\n"
        "env = gymnasium.make('paceline/Torcs-v0', camera=True)\n"
        "if os.fork(): print(env.process.popen.pid, flush=True)\n"
        "sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, **pipes) as owner:
        process = psutil.Process(int(owner.stdout.readline()))
        (server,) = process.children()
        assert server.name() == "Xvfb"
        owner.kill()
        assert all_end([process, server])


def test_the_simulator_process_outlives_the_thread_that_made_it_and_ends_on_close(make):
    with ThreadPoolExecutor() as pool:
        env = pool.submit(make).result()
    process = env.process.popen
    assert len(play(env, steps=20)) == 20 and process.poll() is None
    env.close()
    assert process.poll() == 0


def test_the_owner_loads_no_torcs_and_the_simulator_process_no_numpy(make):
    pid = make().process.popen.pid
    assert "simuv2" not in Path("/proc/self/maps").read_text()
    libraries = Path(f"/proc/{pid}/maps").read_text()
    assert "simuv2" in libraries and "numpy" not in libraries


def test_the_simulator_process_runs_on_debians_own_python(make, monkeypatch):
    debian = "/usr/bin/python3"
    require(Path(debian).exists(), debian)
    expected = play(make(), steps=50)[-1][4]
    monkeypatch.setattr(sys, "executable", debian)
    monkeypatch.setattr(type(Path()), "__module__", "pathlib")  # This lets 3.11 read 3.13's pickles.
    env = make()
    assert Path(psutil.Process(env.process.popen.pid).exe()) == Path(debian).resolve()
    assert play(env, steps=50)[-1][4] == expected
