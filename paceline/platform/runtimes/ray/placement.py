"""Where each worker goes.

Only rollout actors reserve CPUs, and they start after the learner has its GPU. A job that holds one actor can
therefore finish, and jobs that share a cluster cannot deadlock.
"""

import time
from collections import Counter
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from paceline.core.errors import RunError, UsageError
from paceline.core.reports import Notice, Report
from paceline.platform.plan import Plan
from paceline.platform.runtimes.ray.shard_worker import ShardWorker
from paceline.platform.runtimes.ray.workers import ActorWorker, EvaluatorWorker, LearnerWorker
from paceline.platform.runtimes.resources import check_replay_fits

NO_GPU = "The learner needs 1 GPU, and the cluster has 0."


def _live_nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def _has_gpu() -> bool:
    return any(node["Resources"].get("GPU", 0) >= 1 for node in _live_nodes())


def _spawn(worker: type, node_id: str | None = None, **options: Any) -> Any:
    # Hard affinity, because Ray ignores a soft one for actors that reserve no CPU.
    strategy = NodeAffinitySchedulingStrategy(node_id, soft=False) if node_id else "SPREAD"
    return (
        ray.remote(worker)
        .options(**{"num_cpus": 0, "enable_task_events": False, **options}, scheduling_strategy=strategy)
        .remote()
    )


class Placement:
    def __init__(self, plan: Plan, reports: list[Report]) -> None:
        self._plan = plan
        self._reports = reports
        self._home = ray.get_runtime_context().get_node_id()
        self._shard_nodes: dict[int, str] = {}
        self._started = self._learner_asked = time.monotonic()
        device = plan.config.learner.device
        self.wants_gpu = device == "cuda" or (device == "auto" and _has_gpu())
        self._shortage = self._find_shortage()
        self._announce()

    @property
    def is_cluster(self) -> bool:
        return len(_live_nodes()) > 1

    def learner(self) -> Any:
        self._learner_asked = time.monotonic()
        return _spawn(LearnerWorker, num_gpus=1) if self.wants_gpu else _spawn(LearnerWorker, self._home)

    def learner_overdue(self) -> bool:
        """While it has no node: whether it has waited `runtime.wait` since this was last true."""
        if not self.wants_gpu or time.monotonic() - self._learner_asked < self._plan.config.runtime.wait:
            return False
        self._learner_asked = time.monotonic()
        return True

    def gives_up_on_gpu(self, mid_run: bool) -> bool:
        """A busy GPU is awaited without limit. With none, `auto` takes the CPU and `cuda` ends the run."""
        if _has_gpu():
            return False
        if self._plan.config.learner.device == "cuda":
            raise (RunError if mid_run else UsageError)(self._waited_in_vain(NO_GPU))
        self.wants_gpu = False
        self._reports.append(Notice("The cluster has no GPU any more, so the learner goes on with the CPU."))
        return True

    def evaluator(self) -> Any:
        return _spawn(EvaluatorWorker, self._home)

    def actor(self) -> Any:
        return _spawn(ActorWorker, num_cpus=self._plan.config.actors.cpus)

    def shard(self, index: int) -> Any:
        """On the node with the most memory for each shard it would then hold."""
        replaced = self._shard_nodes.pop(index, None)
        held = Counter(self._shard_nodes.values())
        nodes = _live_nodes()
        # A node that has just died still counts as alive for a while, so a replacement avoids it if it can.
        if replaced != self._home:
            nodes = [node for node in nodes if node["NodeID"] != replaced]
        node = max(nodes, key=lambda node: _memory(node) / (held[node["NodeID"]] + 1))
        try:
            where = f"node {node['NodeManagerAddress']}"
            check_replay_fits(self._plan, held[node["NodeID"]] + 1, _memory(node), where)
        except UsageError as error:
            if replaced is None:
                raise
            raise RunError(f"With a node gone, shard {index} has no room. {error}") from None
        self._shard_nodes[index] = node["NodeID"]
        return _spawn(ShardWorker, node["NodeID"])

    def check_actors_fit(self) -> None:
        """Until training begins. Busy nodes are waited for without limit; missing ones for `runtime.wait`."""
        if self._shortage and time.monotonic() - self._started > self._plan.config.runtime.wait:
            self._shortage = self._find_shortage()
            if self._shortage:
                raise UsageError(self._waited_in_vain(self._shortage))

    def _find_shortage(self) -> str | None:
        """Why not even one actor fits."""
        needed = self._plan.config.actors.cpus
        largest = max(node["Resources"].get("CPU", 0) for node in _live_nodes())
        if needed > largest:
            return f"An actor needs {needed:g} CPUs, and the cluster's largest node has {largest:g}."
        return None

    def _waited_in_vain(self, shortage: str) -> str:
        return (
            f"{shortage} No node with more joined within runtime.wait={self._plan.config.runtime.wait:g} s. "
            "Add one, or change learner.device or actors.cpus."
        )

    def _announce(self) -> None:
        actors, available = self._plan.config.actors, ray.cluster_resources().get("CPU", 0)
        if shortage := NO_GPU if self.wants_gpu and not _has_gpu() else self._shortage:
            wait = self._plan.config.runtime.wait
            self._reports.append(Notice(f"{shortage} Waiting up to {wait:g} s for a node to join."))
        elif actors.count * actors.cpus > available:
            self._reports.append(
                Notice(
                    f"{actors.count} actors need {actors.count * actors.cpus:g} CPUs, and the cluster has "
                    f"{available:g}. Training starts with those that fit; the rest start as nodes join."
                )
            )


def _memory(node: dict[str, Any]) -> float:
    resources = node["Resources"]
    return resources.get("memory", 0) + resources.get("object_store_memory", 0)
