"""The copies of a run's metrics that stay on this machine: offline wandb runs and TensorBoard files."""

import json
import struct
import subprocess
import sys

import imageio_ffmpeg
import pytest
from tensorboardX.proto.event_pb2 import Event

import paceline
from tests.support.commands import FAULTY, ROOT, TINY_SETTINGS, rows, summary, train
from tests.support.wandb_files import records, wandb_runs

TRACKED = {
    "episode/return", "eval/return", "learner/loss", "learner/q", "actors/steps_per_second",
    "learner/samples_per_second", "replay/fill", "replay/ratio", "actors/policy_lag", "actors/wait_share",
    "learner/wait_share",
}  # fmt: skip


def test_wandb_gets_every_row_once_under_one_id_across_a_resume(tmp_path):
    for steps in (200, 400):
        assert (
            train(tmp_path, "wandb.mode=offline", "eval.every=100", "run.resume=true", f"run.steps={steps}")
            == 0
        )
    first, second = wandb_runs(tmp_path)
    assert (first.id, first.exit_code, second.exit_code) == (second.id, 0, 0)
    assert first.config["algo"]["hidden"] == [8]
    logged = [{k: v for k, v in row.items() if k[0] != "_"} for row in first.history + second.history]
    assert logged == rows(tmp_path)
    assert {key for row in logged for key in row} >= TRACKED


def test_wandbs_summary_holds_the_chosen_policys_score(tmp_path):
    assert train(tmp_path, "wandb.mode=offline", "eval.every=64", "algo=td3", "env=pendulum") == 0
    [run], ours = wandb_runs(tmp_path), summary(tmp_path)
    for name in "eval_return", "eval_interval", "eval_measure", "best_step":
        assert run.summary[name] == ours[name] is not None
    assert run.summary["eval/return"] == ours["eval_return"]
    assert ours["eval_return"] not in [row.get("eval/return") for row in run.history]


def test_a_run_needs_no_wandb(tmp_path, monkeypatch, capsys):
    monkeypatch.delenv("WANDB_MODE", raising=False)
    monkeypatch.setitem(sys.modules, "wandb", None)
    assert train(tmp_path / "run") == 0 and not (tmp_path / "run/wandb").exists()
    assert train(tmp_path / "other", "wandb.mode=offline") == 2
    assert "pip install wandb" in capsys.readouterr().err


CALLER = """
import json, sys, paceline, wandb

with wandb.init(mode="offline", dir=sys.argv[1], config={"seed": "the caller's"}) as run:
    paceline.train("CartPole-v1", json.loads(sys.argv[2]))
    run.log({"afterwards": 1})
"""


def test_a_callers_own_run_is_used_and_left_open(tmp_path):
    settings = TINY_SETTINGS | {"runtime": "inline", "run.dir": str(tmp_path / "run")}
    subprocess.run([sys.executable, "-c", CALLER, tmp_path, json.dumps(settings)], cwd=ROOT, check=True)
    [run] = wandb_runs(tmp_path)
    logged = [{k: v for k, v in row.items() if k[0] != "_"} for row in run.history]
    assert logged == [*rows(tmp_path / "run"), {"afterwards": 1}]
    assert (run.config["seed"], run.config["algo"]["hidden"]) == ("the caller's", [8])


def test_films_and_the_best_policy_go_to_the_run(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_DATA_DIR", str(tmp_path / "staging"))
    media = "wandb.mode=offline", "wandb.video=true", "wandb.artifact=true"
    assert train(tmp_path / "run", *media, "eval.every=100", "eval.episodes=1") == 0
    evaluations = {
        row["eval/weights_env_steps"]: row for row in rows(tmp_path / "run") if "eval/return" in row
    }
    films = sorted(tmp_path.glob("run/videos/*.mp4"))
    assert [imageio_ffmpeg.count_frames_and_secs(film)[0] - 1 for film in films] == [
        row["eval/length"] for row in evaluations.values()
    ]
    [run] = wandb_runs(tmp_path)
    assert {row["env_steps"] for row in run.history if "eval/video.path" in row} == evaluations.keys()

    [file] = tmp_path.glob("run/wandb/offline-run-*/*.wandb")
    [artifact] = [record.artifact for record in records(file) if record.HasField("artifact")]
    for entry in artifact.manifest.contents:
        (copy := tmp_path / "download" / entry.path).parent.mkdir(parents=True, exist_ok=True)
        copy.hardlink_to(entry.local_path)
    assert artifact.type == "model"
    assert paceline.load(tmp_path / "download").act([0, 0, 0, 0]) in (0, 1)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (["wandb.video=true", "eval.every=100", f"env.id={FAULTY}:Raising-v0"], "cannot be filmed"),
        (["wandb.video=true"], "wandb.video needs evaluations"),
        (["wandb.artifact=true"], "wandb.artifact needs evaluations"),
    ],
)
def test_media_that_cannot_be_made_is_refused_at_the_start(tmp_path, capsys, settings, expected):
    assert train(tmp_path / "run", *settings) == 2
    assert expected in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def tensorboard_events(folder):
    """A record is its length in 8 bytes, a checksum in 4, the event, and another checksum."""
    for path in sorted(folder.iterdir()):
        data = path.read_bytes()
        while data:
            end = 12 + struct.unpack_from("<Q", data)[0]
            yield Event.FromString(data[12:end])
            data = data[end + 4 :]


def test_tensorboard_gets_each_metric_by_environment_step(tmp_path):
    assert train(tmp_path, "run.tensorboard=true", "eval.every=100") == 0
    values = [(e.step, v) for e in tensorboard_events(tmp_path / "tensorboard") for v in e.summary.value]
    assert {value.tag for _, value in values} >= TRACKED
    assert [(step, value.simple_value) for step, value in values if value.tag == "eval/return"] == [
        (row["env_steps"], pytest.approx(row["eval/return"]))
        for row in rows(tmp_path)
        if "eval/return" in row
    ]
