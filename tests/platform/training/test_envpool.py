"""An EnvPool task works wherever a Gymnasium environment does. runtimes/ray covers it on Ray."""

import ctypes
import subprocess
import sys
from unittest.mock import Mock

import imageio_ffmpeg
import numpy as np
import pytest

import paceline
from paceline.core.errors import UsageError
from paceline.envs import pools
from paceline.envs.pools import PoolEnv
from paceline.platform.cli import main
from paceline.platform.hub.first_weights import first_target
from tests.platform.runtimes.ray.driving import plan_for
from tests.support.commands import ROOT, checkpoint, summary, train

CARTPOLE = "env.id=EnvPool/CartPole-v1"


def test_a_run_uses_whole_pools_and_repeats_with_its_seed(tmp_path):
    for name in ("first", "second"):
        assert train(tmp_path / name, CARTPOLE, "algo=ppo") == 0
    first, second = checkpoint(tmp_path / "first"), checkpoint(tmp_path / "second")
    assert first.manifest["config"]["env"]["native_vector"] is True
    np.testing.assert_equal(first.read("policy"), second.read("policy"))


@pytest.mark.parametrize("wrappers", ["[]", "[gymnasium.wrappers:RecordEpisodeStatistics]"])
def test_a_run_resumes_and_is_filmed(tmp_path, wrappers):
    settings = "env.id=EnvPool/Pendulum-v1", "algo=td3", f"env.training_wrappers={wrappers}"
    assert train(tmp_path, *settings) == 0
    updates = summary(tmp_path)["updates"]
    assert train(tmp_path, *settings, "run.resume=true", "run.steps=400") == 0
    assert summary(tmp_path)["updates"] > updates > 0
    assert main(["eval", str(tmp_path), "--video", str(tmp_path / "film.mp4")]) == 0
    assert imageio_ffmpeg.count_frames_and_secs(str(tmp_path / "film.mp4"))[0] == 31


def test_a_mujoco_task_is_drawn_without_a_screen():
    # This has its own process, because MuJoCo ends one in which it cannot draw.
    program = (
        "from paceline.envs.pools import PoolEnv; PoolEnv('Hopper-v4');"
        "env = PoolEnv('Hopper-v4', render_mode='rgb_array'); env.reset(); print(env.render().std())"
    )
    assert float(subprocess.check_output([sys.executable, "-c", program])) > 10


def test_without_egl_only_the_drawing_of_mujoco_is_refused(monkeypatch):
    pools.pool_specs()
    monkeypatch.setattr(pools, "ctypes", Mock(ctypes, CDLL=Mock(side_effect=OSError)))
    monkeypatch.setattr(pools, "_load_egl", pools._load_egl.__wrapped__)
    PoolEnv("Hopper-v4").close()
    PoolEnv("Pendulum-v1", render_mode="rgb_array").close()
    with pytest.raises(UsageError, match="apt install libegl1"):
        PoolEnv("Hopper-v4", render_mode="rgb_array")


def test_the_shipped_quadruped_walks_either_way_from_its_state_alone():
    agent, robot = paceline.load(ROOT / "examples/runs/go1"), PoolEnv("Go1JoystickFlatTerrain-v1")
    for command in (0.6, -0.6):
        (seen, _), speeds = robot.reset(seed=0), []
        for _ in range(100):
            seen = robot.step(agent.act({"state": np.r_[seen["state"][:-3], command, 0, 0]}))[0]
            speeds.append(seen["state"][0])
        assert np.mean(speeds[30:]) == pytest.approx(command, abs=0.3)


def test_a_hub_starts_on_a_pool():
    assert all(np.isfinite(array).all() for array in first_target(plan_for(CARTPOLE))["arrays"].values())
