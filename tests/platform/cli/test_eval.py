import json
import shutil

import imageio_ffmpeg
import pytest

from paceline.platform.cli import main
from tests.support.commands import FAULTY, ROOT, checkpoint, spawn, train

SETTINGS = "algo=td3", "env=pendulum"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    train(folder, *SETTINGS, "eval.every=64")
    return folder


@pytest.fixture
def play(capsys):
    def returns(*arguments):
        capsys.readouterr()
        assert main(["eval", "--json", *map(str, arguments)]) == 0
        return json.loads(capsys.readouterr().out)["returns"]

    return returns


def test_a_seed_picks_the_episodes(run, play):
    first = play(run, "--episodes", 12, "--seed", 1)
    assert len(set(first)) == 12
    assert play(run, "--episodes", 12, "--seed", 1) == first != play(run, "--episodes", 12, "--seed", 2)


def test_a_run_that_goes_on_without_evaluations_hands_over_its_latest_policy(run, play, tmp_path):
    folder = shutil.copytree(run, tmp_path / "run")
    best, latest = play(folder), play(folder, "--latest")
    train(folder, *SETTINGS, "run.resume=true", "run.steps=400", "eval.every=null")
    assert play(folder, "--best") == best
    assert play(folder) == play(folder, "--latest") not in (best, latest)


def test_env_overrides_apply_unless_they_change_the_spaces(run, play, capsys):
    assert play(run, "env.kwargs.g=1") != play(run)
    assert main(["eval", str(run), "env.id=MountainCarContinuous-v0"]) == 2
    assert main(["eval", str(run), "algo.lr=1"]) == 2
    errors = capsys.readouterr().err
    assert "other observations or actions" in errors
    assert "cannot be changed here" in errors


def test_the_video_holds_the_first_episode(run, play, tmp_path, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    assert play(run, "--video", tmp_path / "film.mp4") == play(run)
    assert imageio_ffmpeg.count_frames_and_secs(str(tmp_path / "film.mp4"))[0] == 31


def test_a_video_needs_an_environment_that_renders(tmp_path, capsys):
    train(tmp_path, f"env.id={FAULTY}:Plain-v0")
    assert main(["eval", str(tmp_path), "--video", str(tmp_path / "film.mp4")]) == 2
    assert "cannot render" in capsys.readouterr().err


def test_a_strangers_run_cannot_bring_code_along(run, tmp_path):
    folder = shutil.copytree(run, tmp_path / "run")
    (folder / "surprise.py").write_text("open('ran', 'w')")
    saved = checkpoint(folder)
    saved.manifest["config"]["env"]["id"] = "surprise:Pendulum-v1"
    (saved.path / "manifest.json").write_text(json.dumps(saved.manifest))
    process = spawn("eval", ".", cwd=folder, env={"PYTHONPATH": str(ROOT)})
    assert "lies inside the run's own folder" in process.communicate()[0]
    assert not (folder / "ran").exists()
