"""Against SeaweedFS, a real S3 server, on loopback."""

import json
import signal

import pytest

import paceline
from paceline.platform.cli import main
from paceline.platform.storage import remote, uploads
from paceline.platform.storage.folder import open_for_writing
from tests.support.commands import TINY_SETTINGS, require_program, train
from tests.support.seaweed import SECRET, s3_server


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    require_program("weed")
    with s3_server(tmp_path_factory.mktemp("seaweed")) as (files, files.server):
        yield files


def policy(store, run):
    return store.cat_file(sorted(store.glob(f"runs/{run}/checkpoints/state-*/policy.safetensors"))[-1])


def test_a_run_saves_to_and_resumes_from_s3_exactly(store, capsys):
    settings = "checkpoint.replay=true", "checkpoint.keep=1"
    assert train("s3://runs/whole", *settings, "run.steps=400") == 0
    assert train("s3://runs/parts", *settings) == 0
    assert train("s3://runs/parts", *settings) == 2
    store.pipe_file("runs/parts/checkpoints/state-00000070/state.safetensors", b"a killed upload")
    assert train("s3://runs/parts", *settings, "run.resume=true", "run.steps=400") == 0
    assert policy(store, "parts") == policy(store, "whole")
    bundles = {path.split("/")[3] for path in store.find("runs/parts/checkpoints")}
    # A slow machine also saves interim checkpoints, so the numbers vary.
    assert sorted(name.partition("-")[0] for name in bundles) == ["replay", "state"]
    assert "state-00000070" not in bundles
    assert json.loads(store.cat_file("runs/parts/summary.json"))["env_steps"] == 400
    assert not any(SECRET.encode() in store.cat_file(path) for path in store.find("runs/parts"))
    assert main(["eval", "s3://runs/parts"]) == 0
    assert "Mean return" in capsys.readouterr().out


def test_a_live_lease_keeps_a_second_run_out_and_a_dead_one_does_not(store, capsys, monkeypatch):
    monkeypatch.setattr(remote, "LEASE_SECONDS", 0.5)
    with open_for_writing("s3://runs/shared", resume=True):
        assert train("s3://runs/shared") == 2
    assert "Another run is writing" in capsys.readouterr().err
    store.pipe_file("runs/shared/.lease", b"a run that was killed")
    assert train("s3://runs/shared") == 0


def test_wrong_credentials_are_explained(store, capsys, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    assert train("s3://runs/denied") == 2
    assert "credentials" in capsys.readouterr().err


def test_a_run_that_cannot_be_uploaded_at_its_end_is_kept(store, capsys, monkeypatch, tmp_path):
    async def refuse(*_, **__):
        raise PermissionError("expired")

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("s3fs.S3FileSystem._put_file", refuse)
    assert train("s3://runs/outage") == 1
    [kept] = tmp_path.glob("paceline-*")
    assert f"is kept in {kept}" in capsys.readouterr().err
    assert main(["eval", str(kept)]) == 0


def test_training_goes_on_while_the_store_hangs_and_the_copy_catches_up(store, capsys, monkeypatch):
    monkeypatch.setattr(uploads, "SILENT_SECONDS", 2)
    said, steps = "", {}

    def freeze_and_thaw(row):
        nonlocal said
        said += capsys.readouterr().out
        if "frozen" not in steps:
            store.server.send_signal(signal.SIGSTOP)
            steps["frozen"] = row["env_steps"]
        elif "thawed" not in steps and "has not answered for 2 s; training goes on" in said:
            store.server.send_signal(signal.SIGCONT)
            monkeypatch.setattr(uploads, "SILENT_SECONDS", 30)
            steps["thawed"] = row["env_steps"]
        return "s3://runs/hang has caught up" in said

    settings = {"runtime": "inline", "run.dir": "s3://runs/hang", "run.steps": None, "checkpoint.seconds": 1}
    try:
        result = paceline.train("CartPole-v1", TINY_SETTINGS | settings, callbacks=[freeze_and_thaw])
    finally:
        store.server.send_signal(signal.SIGCONT)
    assert steps["thawed"] > steps["frozen"]
    manifest = store.cat_file(sorted(store.glob("runs/hang/checkpoints/state-*/manifest.json"))[-1])
    assert json.loads(manifest)["progress"]["env_steps"] == result.env_steps
