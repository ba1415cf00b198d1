"""Against SeaweedFS, a real S3 server, on loopback."""

import json
import socket
import subprocess

import fsspec
import pytest

from paceline.platform.cli import main
from paceline.platform.storage import remote
from paceline.platform.storage.folder import open_for_writing
from tests.support.commands import require_program, train, wait_until

KEY, SECRET = "test-key", "test-s3cr3t"


def free_ports(count):
    servers = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [server.getsockname()[1] for server in servers]
    for server in servers:
        server.close()
    return ports


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    require_program("weed")
    folder = tmp_path_factory.mktemp("seaweed")
    identity = {
        "name": "test",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    services = [
        f"{name}.port{kind}" for name in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    ]
    ports = dict(zip(services, free_ports(len(services)), strict=True))
    command = ["weed", "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.volumeSizeLimitMB=64"]
    command += [f"-dir={folder}", f"-s3.config={folder}/s3.json", *(f"-{k}={v}" for k, v in ports.items())]
    server = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", ports["s3.port"])) == 0

    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("AWS_ACCESS_KEY_ID", KEY)
            patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
            patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{ports['s3.port']}")
            patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
            wait_until(is_up)
            files = fsspec.filesystem("s3", use_listings_cache=False, skip_instance_cache=True)
            files.mkdir("runs")
            yield files
    finally:
        server.kill()
        server.wait()


def policy(store, run):
    return store.cat_file(sorted(store.glob(f"runs/{run}/checkpoints/state-*/policy.safetensors"))[-1])


def test_a_run_saves_to_and_resumes_from_s3_exactly(store, capsys):
    settings = "checkpoint.replay=true", "checkpoint.keep=1"
    assert train("s3://runs/whole", *settings, "run.steps=400") == 0
    assert train("s3://runs/parts", *settings) == 0
    assert train("s3://runs/parts", *settings) == 2
    store.pipe_file("runs/parts/checkpoints/state-00000007/state.safetensors", b"a killed upload")
    assert train("s3://runs/parts", *settings, "run.resume=true", "run.steps=400") == 0
    assert policy(store, "parts") == policy(store, "whole")
    bundles = {path.split("/")[3] for path in store.find("runs/parts/checkpoints")}
    assert bundles == {"replay-00000002", "state-00000002"}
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
