"""`ray job submit` on two real Ray nodes that share no network stack, process table or run folder."""

import json
import secrets
import shutil
import tempfile
from pathlib import Path

import pytest

from paceline.platform.planning.memory import gigabytes, machine_memory
from tests.support.commands import (
    FAULTY,
    ROOT,
    TINY,
    checkpoint,
    confirmed_return,
    events,
    rows,
    summary,
    wait_until,
)
from tests.support.hosts import Host
from tests.support.wandb_files import wandb_runs

HEAD, WORKER = "10.77.0.1", "10.77.0.2"
SMALL = ["--object-store-memory=100000000", "--memory=2000000000", "--disable-usage-stats"]


class Cluster:
    def __init__(self, folder):
        self.folder, self.worker = folder, None
        self.env = {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
            "RAY_TMPDIR": str(folder / "tmp"),
            "WANDB_MODE": "disabled",
        }
        (folder / "tmp").mkdir()
        self.head = head = Host(folder / "head", self.env)
        # With this file a head does not ask cloud metadata addresses where it runs.
        (head.home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        self.project = folder / "project"
        for part in ("paceline", "tests/support"):
            shutil.copytree(ROOT / part, self.project / part)

    def start_head(self):
        for command in (
            "link add bridge0 type bridge",
            f"addr add {HEAD}/24 dev bridge0",
            "link set bridge0 up",
        ):
            self.head.run("ip", *command.split())
        self.head.run("ray", "start", "--head", f"--node-ip-address={HEAD}", "--num-cpus=1", *SMALL)

    def add_worker(self, *options):
        name = secrets.token_hex(3)
        self.worker = worker = Host(self.folder / name, self.env, beside=self.head)
        peer = "peer", "name", "eth0", "netns", self.head.inner_pid(worker)
        self.head.run("ip", "link", "add", f"veth{name}", "type", "veth", *peer)
        self.head.run("ip", "link", "set", f"veth{name}", "master", "bridge0", "up")
        worker.run("ip", "addr", "add", f"{WORKER}/24", "dev", "eth0")
        worker.run("ip", "link", "set", "eth0", "up")
        for private in (self.head.home, self.project, self.folder / "tmp"):
            worker.run("mount", "-t", "tmpfs", "none", private)
        address = f"--address={HEAD}:6379", f"--node-ip-address={WORKER}"
        worker.run("ray", "start", *address, "--num-cpus=1", *SMALL, *options)

    def submit(self, name, *overrides, program="paceline"):
        """Outputs land in the head's ~/paceline/<name>, since a job's own folder is temporary."""
        job = "python", "-m", program, "train", *overrides, f"run.dir={name}"
        submit = "ray", "job", "submit", f"--submission-id={name}", "--working-dir", "."
        return self.head.start(*submit, "--", *job, cwd=self.project), self.head.home / "paceline" / name


@pytest.fixture(scope="module")
def cluster():
    # Not under pytest's own folder: Ray's socket paths must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        cluster = Cluster(Path(folder))
        try:
            cluster.start_head()
            yield cluster
        finally:
            cluster.head.power_off()


def succeeded(job):
    output = job.communicate()[0]
    assert job.returncode == 0, output
    return output


def test_the_cluster_wants_its_token(cluster):
    refused = cluster.head.start("ray", "job", "list", env={"RAY_AUTH_TOKEN": "wrong"})
    assert "token" in refused.communicate()[0]
    assert refused.returncode != 0


def test_a_grid_runs_side_by_side_on_one_cpu_without_deadlock(cluster):
    small = *TINY, "algo=a3c", "actors.count=1", "wandb.mode=offline"
    job, folder = cluster.submit("grid", "-m", "hydra/launcher=ray", *small, "seed=0,1")
    succeeded(job)
    runs = wandb_runs(folder)
    assert [(run.name, run.group, run.config["seed"]) for run in runs] == [
        ("seed=0", "grid", 0),
        ("seed=1", "grid", 1),
    ]
    assert [run.history[-1]["env_steps"] for run in runs] == [208, 208]
    began = [rows(folder / run.name, "events")[0]["time"] for run in runs]
    assert max(began) < min(run.history[-1]["time"] for run in runs)


def test_optuna_runs_as_a_job(cluster):
    search = "hydra/sweeper=optuna", "hydra.sweeper.n_trials=2", "algo.lr=interval(1e-4,1e-1)"
    small = *TINY, "algo=a3c", "actors.count=1", "eval.every=1000", "wandb.mode=offline"
    job, folder = cluster.submit("optuna", "-m", *small, *search)
    succeeded(job)
    scores = [row["eval/return"] for run in wandb_runs(folder) for row in run.history if "eval/return" in row]
    assert len(scores) == 2
    assert f"best_value: {max(scores)}" in (folder / "optimization_results.yaml").read_text()


def test_a_node_that_joins_is_used_and_job_stop_saves(cluster):
    job, folder = cluster.submit(
        "grow", *TINY, f"env.id={FAULTY}:Plain-v0", "algo=a3c", "run.steps=null", "wandb.mode=offline"
    )
    wait_until(lambda: any(row["updates"] for row in rows(folder)))
    assert "2 actors need 2 CPUs, and the cluster has 1" in events(folder)
    assert rows(folder)[-1]["actors/running"] == 1
    cluster.add_worker("--num-gpus=1")
    wait_until(lambda: rows(folder)[-1]["actors/running"] == 2)
    assert f"on {WORKER}" in events(folder)
    cluster.head.run("ray", "job", "stop", "grow")
    job.communicate()
    assert summary(folder)["status"] == "stopped"
    assert checkpoint(folder).manifest["progress"]["updates"] == summary(folder)["updates"] > 0
    wait_until(lambda: any(path.read_text() != "0.0" for path in folder.glob("wandb/delivered-*")))
    assert len(wandb_runs(folder)[0].history) == len(rows(folder))


@pytest.mark.timeout(600)
def test_a_job_spreads_over_both_nodes_and_reaches_its_target_after_one_is_killed(cluster):
    if cluster.worker is None:
        cluster.add_worker("--num-gpus=1")
    settings = (
        "experiment=rainbow_cartpole",
        f"env.wrappers=[{FAULTY}:ShortUntilReleased]",
        "run.target_return=200",
        "checkpoint.seconds=1",
        "checkpoint.replay=true",
        "runtime.wait=2",
    )
    job, folder = cluster.submit(
        "survive", *settings, "learner.group=8", "eval.every=8000", program="tests.support.pretend_gpu"
    )
    wait_until(lambda: any(row["updates"] and row["actors/running"] == 2 for row in rows(folder)))
    # Each actor begins with a shard of its own, so only now is the worker's sure to hold something.
    wait_until(lambda: len({episode["worker"] for episode in rows(folder, "episodes")}) == 2)
    placed = {
        tuple(event["text"].rstrip(".").split()[i] for i in (1, -1)) for event in rows(folder, "events")[1:]
    }
    assert placed >= {(kind, node) for kind in ("actor", "shard") for node in (HEAD, WORKER)}
    assert f"Started the learner on {WORKER}" in events(folder)  # where the GPU is
    # The worker's shard cannot see the run's folder, and its files still arrive there.
    wait_until(lambda: {path.stem[-1] for path in folder.glob("checkpoints/replay-*/shard-*")} == {"0", "1"})
    cluster.worker.power_off()
    # A policy from before the kill could otherwise reach the target, and end the run ahead of its recovery.
    wait_until(lambda: any(row.get("restarts", 0) >= 3 for row in rows(folder)))
    wait_until(lambda: f"Started the learner on {HEAD}" in events(folder))
    (cluster.head.home / "released").touch()
    succeeded(job)
    result = summary(folder)
    assert (result["status"], result["restarts"] >= 3) == ("finished", True), json.dumps(result)
    assert confirmed_return(folder) >= 200
    assert result["lost_transitions"] > 0


def test_two_learners_train_across_two_nodes_with_central_inference(cluster):
    if cluster.worker:
        cluster.worker.power_off()
    cluster.add_worker()
    settings = "algo=a3c", "learner.count=2", "learner.device=cpu", "actors.inference=central"
    job, folder = cluster.submit("pair", *TINY, *settings, "run.steps=2000")
    succeeded(job)
    assert f"Started learner 0 on {HEAD}" in events(folder) and f"Started learner 1 on {WORKER}" in events(
        folder
    )
    assert (summary(folder)["updates"] > 50, summary(folder)["restarts"]) == (True, 0)


def test_a_node_that_declares_too_much_memory_is_held_to_its_own_limit(cluster):
    """KubeRay declares a pod's whole limit, and in a Slurm job Ray sees the whole machine."""
    if cluster.worker:
        cluster.worker.power_off()
    cluster.add_worker("--memory=90000000000000")
    huge = "replay.capacity=1e11", "replay.shards=1"
    job, _ = cluster.submit("huge", *TINY, *huge)
    assert f"which has {gigabytes(machine_memory())}" in job.communicate()[0]
