"""Takes the arguments of `paceline`, and prints where its learners and servers would go, without training."""

import json
import sys

import ray

from paceline.platform.config.composition import compose, parse_command_line, plain_values
from paceline.platform.planning.resolve import resolve
from paceline.platform.runtimes import assembly
from paceline.platform.runtimes.ray.placement import RayCluster
from tests.support.commands import wait_until


def plan_for(*overrides):
    command = parse_command_line([*sys.argv[2:], *overrides])
    return resolve(plain_values(compose(command, command.overrides)))


def cluster_for(plan):
    kinds = "actor", "learner", "server", "evaluation"
    return RayCluster(*(getattr(assembly, f"{kind}_factory")(plan) for kind in kinds), 1, [])


def place_of(worker):
    asked = worker.address.__ray_call__.remote(lambda self: f"{self.locate()} GPU {ray.get_gpu_ids()[0]}")
    return ray.get(asked, timeout=60)


def free_gpus():
    return ray.available_resources().get("GPU", 0)


def place(*overrides):
    plan = plan_for(*overrides)
    cluster, path = cluster_for(plan), plan.data_path
    learners = [cluster.start_learner(index) for index in range(path.learners)]
    placed = {"learners": list(map(place_of, learners))}
    servers = [cluster.start_server() for _ in range(path.policy_servers)]
    placed["servers"] = list(map(place_of, servers))
    if len(servers) > len(learners):
        cluster.stop(learners[0])
        learners[0] = cluster.start_learner(0)
        placed["replaced learner"] = place_of(learners[0])
    all_gpus = ray.cluster_resources()["GPU"]
    wait_until(lambda: free_gpus() <= all_gpus - len(learners), 20)
    placed["free GPUs"] = free_gpus()
    for worker in learners + servers:
        cluster.stop(worker)
    wait_until(lambda: free_gpus() == all_gpus, 20)
    return placed


if __name__ == "__main__":
    ray.init(plan_for().config.runtime.address, logging_level="ERROR")
    central = "actors.inference=central", "algo.batch_size=48"
    runs = [place(), place(*central, "learner.count=1", "actors.servers=2")]
    print("placed", json.dumps([*runs, place(*central, "learner.count=3", "actors.servers=3")]))
