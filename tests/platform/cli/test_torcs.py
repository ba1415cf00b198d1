"""Training and evaluating on real TORCS. tests/envs/torcs covers the environment itself."""

import importlib.util
import json
import shutil

import imageio_ffmpeg
import minari
import pytest

from paceline.core.errors import UsageError
from paceline.envs.torcs.engine.install import find_install
from paceline.platform.cli import main
from tests.support.commands import ROOT, require, require_program, rows, summary, train


@pytest.fixture(autouse=True)
def torcs():
    try:
        find_install()
    except UsageError:
        require(False, "TORCS")


@pytest.mark.parametrize("preset", ["td3_torcs", "a3c_torcs", "rainbow_torcs", "sac_torcs", "ppo_torcs"])
def test_each_preset_trains(tmp_path, preset):
    settings = "actors.count=1", "eval.every=200", "env.eval_kwargs.time_limit=2"
    assert train(tmp_path, f"experiment={preset}", *settings) == 0
    assert summary(tmp_path)["updates"] > 0
    assert any("eval/distance" in row for row in rows(tmp_path))


def test_the_racers_preset_trains_among_ghosts_and_resumes_exactly(tmp_path):
    small = "actors.count=1", "actors.envs=2", "algo.batch_size=64", "eval.episodes=1", "eval.every=1000"
    short = "env.kwargs.track=e-track-5", "env.kwargs.time_limit=5", "env.eval_kwargs.time_limit=1"
    settings = "experiment=torcs_race", "env.kwargs.ghosts=1", "env.native_vector=false", *small, *short
    assert train(tmp_path / "whole", *settings, "run.steps=256") == 0
    assert train(tmp_path / "parts", *settings, "run.steps=128") == 0
    assert train(tmp_path / "parts", *settings, "run.steps=256", "run.resume=true") == 0
    whole, parts = ([e["return"] for e in rows(tmp_path / name, "episodes")] for name in ("whole", "parts"))
    assert len(whole) >= 4 and parts == whole
    assert rows(tmp_path / "whole")[-1]["eval/place"] == 6


def test_eval_drives_three_laps_beside_the_best_robot(tmp_path, capsys):
    folder = shutil.copytree(ROOT / "tests/fixtures/torcs-driver", tmp_path / "run")
    assert main(["eval", str(folder), "--best", "--json", "--plot", str(tmp_path / "line.png")]) == 0
    result = json.loads(capsys.readouterr().out)
    first, *flying = result["lap_times"]
    assert len(flying) == 2
    assert 35 < max(flying) < first < 60
    assert min(result["robot_lap_times"]) == pytest.approx(40.96, abs=0.02)
    assert (tmp_path / "line.png").read_bytes().startswith(b"\x89PNG")


def test_eval_films_the_real_view_of_another_track(tmp_path, capsys):
    require_program("Xvfb")
    folder, film = ROOT / "tests/fixtures/torcs-driver", tmp_path / "film.mp4"
    overrides = "env.kwargs.track=michigan", "eval.max_steps=10"
    assert main(["eval", str(folder), "--best", "--video", str(film), *overrides]) == 0
    assert "no clean lap" in capsys.readouterr().out
    assert imageio_ffmpeg.count_frames_and_secs(str(film))[0] == 11


def test_training_goes_through_the_gym_torcs_package(tmp_path):
    require(importlib.util.find_spec("gym_torcs"), "the gym-torcs package")
    assert train(tmp_path, "algo=td3", "env=gym_torcs", "actors.count=1") == 0
    assert summary(tmp_path)["updates"] > 0


def test_an_unknown_track_lists_the_real_ones(tmp_path, capsys):
    assert train(tmp_path, "experiment=td3_torcs", "env.kwargs.track=monza") == 2
    assert "michigan" in capsys.readouterr().err


def test_a_robot_is_recorded_and_trained_from(tmp_path):
    data, settings = str(tmp_path / "data"), ("env.kwargs.start=standing", "env.kwargs.time_limit=8")
    assert main(["record", "berniw", "--out", data, "--episodes", "1", *settings]) == 0
    assert minari.MinariDataset(f"{data}/data")[0].rewards.sum() > 10  # It has driven over 100 m.
    assert train(tmp_path / "run", "experiment=td3_torcs", "actors.count=1", f"data.path={data}") == 0


def test_several_cars_train(tmp_path):
    game = "env.id=paceline.envs.torcs.parallel:parallel_env"
    assert train(tmp_path, "algo=ppo", game, "actors.count=1", "actors.envs=1", "eval.every=1000") == 0
    assert summary(tmp_path)["updates"] and rows(tmp_path)[-1]["eval/place"] >= 1.5


def test_the_shipped_driver_laps_a_road_that_it_never_saw(capsys):
    run = ROOT / "examples/runs/torcs_roads"
    settings = "env.kwargs.track=g-track-1", "env.eval_kwargs.laps=2"
    assert main(["eval", str(run), "--json", "--episodes", "1", *settings]) == 0
    standing_start, flying = json.loads(capsys.readouterr().out)["clean_lap_times"]
    assert standing_start < 44.49 and flying < 40.96  # These are the best robot's first and fastest laps.


def test_the_shipped_racer_passes_robots_from_the_back_of_the_grid(capsys):
    settings = "env.kwargs.track=wheel-1", "env.eval_kwargs.laps=1"
    assert main(["eval", str(ROOT / "examples/runs/torcs_race"), "--json", "--episodes", "6", *settings]) == 0
    # Rounding can change a race, and the racer loses some, so only its two best of six are judged.
    assert sorted(json.loads(capsys.readouterr().out)["places"])[1] <= 2


@pytest.mark.parametrize("run", sorted((ROOT / "examples/runs").iterdir()), ids=lambda run: run.name)
def test_a_shipped_run_is_small(run):
    assert sum(file.stat().st_size for file in run.rglob("*")) < 2e6
