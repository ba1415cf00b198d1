"""The command as a newcomer runs it, on a host of its own where nothing could leave even if it tried."""

import ipaddress
import shutil
import signal
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from tests.support.commands import TINY, checkpoint, rows, summary, wait_until
from tests.support.hosts import Host
from tests.support.wandb_files import wandb_runs

RECORDING_PROXY = """
import socket, sys
server = socket.create_server(("127.0.0.1", 3128))
print("listening", flush=True)
while True:
    with server.accept()[0] as client, open(sys.argv[1], "ab") as log:
        log.write(client.recv(200))
"""
PROXIES = dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), "http://127.0.0.1:3128")


@pytest.fixture
def host(tmp_path):
    host = Host(
        tmp_path / "home", {**PROXIES, "no_proxy": "localhost,127.0.0.1", "NO_PROXY": "localhost,127.0.0.1"}
    )
    yield host
    host.power_off()


def listening(host):
    sockets = host.run("ss", "--listening", "--tcp", "--udp", "--numeric", "--no-header").splitlines()
    addresses = [
        ipaddress.ip_address(line.split()[4].rpartition(":")[0].strip("[]").replace("*", "::"))
        for line in sockets
    ]
    return [getattr(address, "ipv4_mapped", None) or address for address in addresses]


def unroutable_packets(host):
    """The host has no route out, so every direct attempt to reach another machine is counted here."""
    names, values = (line.split() for line in host.run("cat", "/proc/net/snmp").splitlines()[:2])
    return int(values[names.index("OutNoRoutes")])


def test_an_embedded_run_stays_on_loopback_saves_on_a_signal_and_leaves_nothing(host, tmp_path):
    folder, requests = tmp_path / "run", tmp_path / "requests"
    proxy = host.start(sys.executable, "-c", RECORDING_PROXY, requests)
    proxy.stdout.readline()
    small = "run.steps=null", "actors.count=1", "replay.shards=1"
    command = host.start("paceline", "train", f"run.dir={folder}", *TINY, *small)
    wait_until(lambda: any(row["updates"] for row in rows(folder)))
    addresses = listening(host)
    assert len(addresses) > 5
    assert [address for address in addresses if not address.is_loopback] == []
    running = host.run("ps", "-eww", "-o", "args=")
    assert "ray::LearnerWorker" in running
    assert [name for name in ("autoscaler", "dashboard.py", "DashboardAgent") if name in running] == []

    command.children()[0].send_signal(signal.SIGTERM)  # whose handler Ray would like to replace
    output = command.communicate()[0]
    assert command.returncode == 128 + signal.SIGTERM, output
    assert "Traceback" not in output
    assert checkpoint(folder).manifest["progress"]["updates"] == summary(folder)["updates"] > 0
    assert f"The learner runs on the {'GPU' if summary(folder)['device'] == 'cuda' else 'CPU'}" in output
    assert summary(folder)["device"] == ("cuda" if torch.cuda.is_available() else "cpu")
    assert len(wandb_runs(folder)) == 1
    assert not requests.exists()
    assert unroutable_packets(host) == 0
    left = host.run("ps", "-e", "-o", "comm=").split()
    assert sorted(left) == sorted(["bash", "cat", "ps", proxy.children()[0].name()])


def test_a_sweep_starts_one_ray_after_another(host, tmp_path):
    small = "algo=a3c", "actors.count=1", "wandb.mode=disabled"
    host.run("paceline", "train", "-m", f"run.dir={tmp_path / 'sweep'}", *TINY, *small, "seed=0,1")
    assert [summary(job)["status"] for job in (tmp_path / "sweep").iterdir()] == ["finished"] * 2


@pytest.mark.parametrize(("number", "runtime"), [(signal.SIGTERM, "ray"), (signal.SIGINT, "inline")])
def test_a_stopped_sweep_saves_the_jobs_that_run_side_by_side(host, tmp_path, number, runtime):
    folder = tmp_path / "sweep"
    endless = "algo=a3c", "actors.count=1", "wandb.mode=disabled", "run.steps=null", f"runtime={runtime}"
    two_of_three = "hydra/launcher=ray", "runtime.jobs=2", "seed=0,1,2"
    in_background = "env", "--ignore-signal=INT", "paceline"  # as a script's `&` leaves it
    command = host.start(*in_background, "train", "-m", f"run.dir={folder}", *TINY, *endless, *two_of_three)
    wait_until(lambda: sum(any(row["updates"] for row in rows(job)) for job in folder.glob("*")) == 2)
    command.children()[0].send_signal(number)
    output = command.communicate()[0]
    assert (command.returncode, "Traceback" in output) == (128 + number, False), output
    assert [summary(job)["status"] for job in folder.iterdir()] == ["stopped"] * 2
    for job in folder.iterdir():
        assert checkpoint(job).manifest["progress"]["updates"] == summary(job)["updates"] > 0


def test_a_signal_to_every_process_saves_a_slow_learner_and_leaves_no_file(host, tmp_path):
    """systemd signals every process of a service, which is more than `timeout` does."""
    folder, scratch = tmp_path / "run", Path(tempfile.mkdtemp())
    heavy = "algo.encoder=tests.support.slow_code:Heavy", "algo.encoder_kwargs.seconds=0.3"
    small = "run.steps=null", "actors.count=1", "replay.shards=1", "wandb.mode=disabled"
    settings = *TINY, *small, *heavy, "env.id=tests.support.mishaps:EndsItsSimulators"
    command = host.start("paceline", "train", f"run.dir={folder}", *settings, env={"TMPDIR": str(scratch)})
    with ThreadPoolExecutor() as reader:
        output = reader.submit(command.communicate)
        try:
            wait_until(lambda: any(row["updates"] for row in rows(folder)))
            assert list(scratch.glob("ray*/session_latest"))
        finally:
            for process in command.children(recursive=True):
                process.terminate()
    assert command.returncode == 128 + signal.SIGTERM, output.result()[0][-2000:]
    assert checkpoint(folder).manifest["progress"]["updates"] == summary(folder)["updates"] > 0
    assert (summary(folder)["restarts"], summary(folder)["warnings"]) == (0, [])
    assert any(folder.glob("checkpoints/replay-0*"))
    assert [path for path in scratch.rglob("*") if path.is_file() or "ray" in path.name] == []
    shutil.rmtree(scratch)


def test_an_embedded_ray_ends_with_a_driver_that_is_killed(host, tmp_path):
    small = "algo=a3c", "run.steps=null", "actors.count=1", "wandb.mode=disabled"
    scratch = Path(tempfile.mkdtemp())
    arguments = "train", f"run.dir={tmp_path / 'run'}", *TINY, *small
    command = host.start("paceline", *arguments, env={"RAY_TMPDIR": str(scratch)})
    wait_until(lambda: any(tmp_path.glob("run/checkpoints/state-0*")))
    command.children()[0].kill()
    wait_until(lambda: sorted(host.run("ps", "-e", "-o", "comm=").split()) == ["bash", "cat", "ps"], 30)
    scratch.rmdir()  # This fails unless it is empty.
