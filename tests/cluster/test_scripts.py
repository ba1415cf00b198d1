"""The shell scripts, with real Ray nodes on loopback."""

import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support.commands import ROOT, checkpoint, rows, summary, wait_until
from tests.support.ports import free_port

SMALL_RUN = ["replay.shards=1", "replay.warmup=200", "eval.every=null", "run.target_return=null"]
SMALL_RUN += ["wandb.mode=disabled"]
# Loopback addresses, but not 127.0.0.1, which Ray replaces with the machine's outward one.
HEAD, WORKER = "127.0.0.2", "127.0.0.3"
SRUN = """
while [[ $1 == --* ]]; do [[ $1 == --nodelist=* ]] && node=${1#*=}; shift; done
NODE=$node exec "$@"
"""
RAY = f"""
exec {Path(sys.executable).with_name("ray")} "$@" \\
  --node-ip-address="${{NODE:-{HEAD}}}" --object-store-memory=100000000
"""
SCONTROL = """
if [[ $1 == show ]]; then tr , '\\n' <<<"$3"; else echo "$@" >"$HOME/asked"; fi
"""
# With this as `sitecustomize`, `ray start` finds two GPUs, and offers them unless it is told otherwise.
TWO_GPUS = """
import sys
if "start" in sys.orig_argv:
    from ray._private.accelerators import NvidiaGPUAcceleratorManager
    NvidiaGPUAcceleratorManager.get_current_node_num_accelerators = staticmethod(lambda: 2)
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the scripts are for Linux clusters")


class Machine:
    """A private home, which also marks every process that the test starts."""

    def __init__(self, home):
        self.home = home
        # Without this file, a Ray head asks cloud metadata addresses for its provider.
        (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        self.environment = {
            "HOME": str(home),
            "PATH": os.pathsep.join(
                [str(home / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
            ),
            "RAY_TMPDIR": str(home),
            "RAY_USAGE_STATS_ENABLED": "0",
        }

    def run(self, *command, **variables):
        environment = self.environment | variables
        return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=150)

    def node(self, name, *arguments):
        return self.run("cluster/node.sh", *arguments, PACELINE_NODE_DIR=str(self.home / name))

    def processes(self):
        ours = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("HOME") == str(self.home):
                    ours.append(process)
        return ours

    def install(self, name, script):
        program = self.home / "bin" / name
        program.parent.mkdir(exist_ok=True)
        program.write_text(f"#!/usr/bin/env bash\n{script}\n")
        program.chmod(0o755)


@pytest.fixture
def machine():
    # Not tmp_path, which is too long for Ray's socket names.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        machine = Machine(Path(home))
        yield machine
        for process in machine.processes():
            with suppress(psutil.Error):
                process.kill()


def succeeded(done):
    assert done.returncode == 0, done.stdout + done.stderr


def test_worker_without_a_token_is_refused(machine):
    done = machine.node("worker", "worker", f"127.0.0.1:{free_port()}")
    assert done.returncode == 2
    assert "auth_token" in done.stderr


def test_stop_spares_a_process_that_took_over_the_id(machine):
    with subprocess.Popen(["sleep", "60"], env=machine.environment) as bystander:
        (machine.home / "head").mkdir()
        (machine.home / "head" / "pid").write_text(str(bystander.pid))
        succeeded(machine.node("head", "stop"))
        assert bystander.poll() is None
        bystander.kill()


def test_a_job_trains_on_nodes_started_by_hand_whose_usual_ports_are_taken(machine, request):
    port, job_port = free_port(), free_port()
    jobs = f"http://127.0.0.1:{job_port}"

    def options(address):
        ports = ["--min-worker-port=0", "--max-worker-port=0"]
        return [f"--node-ip-address={address}", "--num-cpus=1", "--object-store-memory=100000000", *ports]

    for usual in 10001, 52365:  # Ray's client server and its agent for jobs would listen here.
        with suppress(OSError):
            request.addfinalizer(socket.create_server((HEAD, usual)).close)
    succeeded(machine.node("head", "head", f"--port={port}", f"--dashboard-port={job_port}", *options(HEAD)))
    # In a shared folder, the worker would unpack the job's code over the copy that the driver is importing.
    own_folder = f"--temp-dir={machine.home / 'w'}"
    joined = machine.node("worker", "worker", f"{HEAD}:{port}", own_folder, *options(WORKER))
    assert joined.returncode == 0, joined.stderr + (machine.home / "head" / "log").read_text()
    assert "already running" in machine.node("head", "head").stderr

    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{jobs}/api/jobs/")

    submit = ["ray", "job", "submit", "--address", jobs, "--runtime-env", "cluster/runtime-env.yaml", "--"]
    train = ["python", "-m", "paceline", "train", "actors.count=2", "run.steps=600", "run.dir=by-hand"]
    done = machine.run(*submit, *train, *SMALL_RUN)
    succeeded(done)
    assert "Training starts with those that fit" not in done.stdout, "two actors need both nodes"
    result = summary(machine.home / "paceline" / "by-hand")
    assert result["status"] == "finished"
    assert result["updates"] > 0

    succeeded(machine.node("worker", "stop"))
    succeeded(machine.node("head", "stop"))
    wait_until(lambda: not machine.processes(), 20)


def allocation():
    return {
        "SLURM_JOB_ID": "7",
        "SLURM_JOB_NODELIST": f"{HEAD},{WORKER}",
        "SLURM_CPUS_PER_TASK": "1",
        "PACELINE_RAY_PORT": str(free_port()),
    }


def warn_of_the_time_limit(machine, job):
    job.send_signal(signal.SIGUSR1)


def scancel(machine, job):
    for process in machine.processes():
        with suppress(psutil.Error):
            process.terminate()


@pytest.mark.parametrize("end", [warn_of_the_time_limit, scancel])
def test_slurm_job_saves_when_it_is_ended_and_requeues_only_at_its_time_limit(machine, end):
    machine.install("srun", SRUN)
    machine.install("ray", RAY)
    machine.install("scontrol", SCONTROL)
    run, log = machine.home / "runs" / "slurm-7", machine.home / "slurm.out"

    def has_trained():
        return any(row["updates"] for row in rows(run))

    with log.open("w") as output, socket.socket() as taken:
        taken.bind((HEAD, 10001))  # Ray's client server would listen here.
        taken.listen()
        job = subprocess.Popen(
            [ROOT / "cluster" / "slurm.sh", "actors.count=1", *SMALL_RUN],
            cwd=machine.home,
            env=machine.environment | allocation(),
            stdout=output,
            stderr=output,
        )
        wait_until(lambda: has_trained() or job.poll() is not None, 150)
    assert has_trained(), log.read_text()
    end(machine, job)

    assert job.wait(90) == 143, log.read_text()
    assert summary(run)["status"] == "stopped"
    assert checkpoint(run).manifest["progress"]["updates"] > 0
    assert [path.read_text() for path in machine.home.glob("asked")] == (
        [] if end is scancel else ["requeue 7\n"]
    )
    wait_until(lambda: not machine.processes(), 20)


def test_slurm_example_gives_four_learners_four_gpus_and_servers_share_their_learners(machine):
    machine.install("srun", SRUN)
    machine.install("ray", RAY)
    machine.install("scontrol", SCONTROL)
    machine.install("python", f'exec {sys.executable} "${{@/#paceline/tests.support.placed_workers}}"')
    (example,) = re.findall(r"sbatch .* cluster/slurm\.sh (.*)", (ROOT / "cluster/slurm.sh").read_text())
    (machine.home / "sitecustomize.py").write_text(TWO_GPUS)
    done = machine.run(
        "cluster/slurm.sh", *shlex.split(example), PYTHONPATH=str(machine.home), **allocation()
    )
    succeeded(done)
    as_given, one_learner, three_learners = json.loads(re.search(r"^placed (.*)", done.stdout, re.M)[1])
    assert sorted(as_given["learners"]) == [f"{node} GPU {gpu}" for node in (HEAD, WORKER) for gpu in (0, 1)]
    assert one_learner["learners"][0].startswith(HEAD)
    assert one_learner["servers"] == 2 * one_learner["learners"]
    assert one_learner["replaced learner"] == one_learner["learners"][0]
    assert len(set(three_learners["learners"])) == 3
    assert sorted(three_learners["servers"]) == sorted(three_learners["learners"])
    assert [run["free GPUs"] for run in (as_given, one_learner, three_learners)] == [0, 3, 1]


def test_slurm_job_fails_at_once_when_a_node_cannot_start(machine):
    machine.install("srun", "exit 1")
    machine.install("ray", RAY)
    machine.install("scontrol", SCONTROL)
    done = machine.run("cluster/slurm.sh", **allocation())
    assert done.returncode == 1
    assert "did not start" in done.stderr
    wait_until(lambda: not machine.processes(), 5)
