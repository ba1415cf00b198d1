"""Where each worker goes.

Only rollout actors reserve CPUs, and they start after the learner has its GPU. A job that holds one actor can
therefore finish, and jobs that share a cluster cannot deadlock.
"""

import re
import time
from concurrent.futures import Future
from functools import cache
from typing import Any, cast

import ray
from ray.exceptions import OutOfMemoryError, RayTaskError

from paceline.core.errors import RunError, UsageError
from paceline.core.reports import Notice, WorkerReport
from paceline.platform.planning import memory
from paceline.platform.planning.plan import Plan
from paceline.platform.runtimes.ray.actor_worker import ActorWorker, EvaluatorWorker
from paceline.platform.runtimes.ray.learner_worker import LearnerWorker
from paceline.platform.runtimes.ray.nodes import Node, Nodes
from paceline.platform.runtimes.ray.shard_worker import ShardWorker
from paceline.platform.runtimes.ray.worker import on_node, share
from paceline.platform.runtimes.scheduling.contracts import Failure, Handle, Shared
from paceline.platform.runtimes.shard import ShardSettings

NO_GPU = "The learner needs 1 GPU, and the cluster has 0."


class RayCluster:
    """The scheduler's `Cluster` on Ray."""

    def __init__(self, plan: Plan, reports: list[WorkerReport]) -> None:
        self._plan = plan
        self._reports = reports
        self._nodes = Nodes()
        self._home = self._nodes.home
        self._remote_class = cache(ray.remote)  # Ray exports a class again each time that it is wrapped.
        self._promised: dict[int, tuple[str, float]] = {}
        """Each shard's node, and the memory that it will stay within."""
        self._started = self._learner_asked = time.monotonic()
        device = plan.config.learner.device
        self.learner_needs_gpu = device == "cuda" or (device == "auto" and self._nodes.has_gpu())
        self._shortage = self._find_shortage()
        self._check_memory()
        self._announce()
        self.plan = share(plan)
        self._node_count, self._nodes_counted = 1, -1.0

    @property
    def has_many_nodes(self) -> bool:
        if self._node_count == 1 and time.monotonic() - self._nodes_counted > 1:
            self._node_count, self._nodes_counted = len(self._nodes.live()), time.monotonic()
        return self._node_count > 1

    def now(self) -> float:
        return time.monotonic()

    def start_actor(self) -> Handle:
        return self._spawn(ActorWorker, num_cpus=self._plan.config.actors.cpus)

    def start_learner(self) -> Handle:
        self._learner_asked = time.monotonic()
        if self.learner_needs_gpu:
            return self._spawn(LearnerWorker, num_gpus=1)
        return self._spawn(LearnerWorker, node_id=self._home)

    def start_evaluator(self) -> Handle:
        return self._spawn(EvaluatorWorker, node_id=self._home)

    def start_shard(self, index: int, generation: int) -> tuple[Handle, ShardSettings]:
        """Chooses the node with the most memory for each shard that it would then hold."""
        plan, nodes = self._plan, self._nodes.live()
        replaced, _ = self._promised.pop(index, (None, 0))
        # A node that has just died still counts as alive for a while, so a replacement avoids it if it can.
        if replaced != self._home:
            nodes = [node for node in nodes if node.id != replaced]
        held = {node.id: [size for at, size in self._promised.values() if at == node.id] for node in nodes}
        node = max(nodes, key=lambda node: node.memory / (len(held[node.id]) + 1))
        taken, least = sum(held[node.id]), memory.least_shard_bytes(plan)
        try:
            memory.check_replay_fits(taken + least, node.memory, f"node {node.address}")
        except UsageError as error:
            if replaced is None:
                raise
            raise RunError(f"With a node gone, shard {index} has no room. {error}") from None
        others = memory.learner_bytes(plan) + self._actors_that_fit(nodes) * memory.actor_bytes(plan)
        fair_share = (sum(node.memory for node in nodes) - others) / plan.shards
        promise = memory.promise_to_shard(plan, min(fair_share, node.memory - taken))
        self._promised[index] = node.id, promise
        settings = plan.shard_settings(index, generation, memory.block_bytes(plan, promise))
        return self._spawn(ShardWorker, self._home, node_id=node.id), settings

    def stop(self, worker: Handle) -> None:
        ray.kill(cast(Any, worker))

    def submit(self, worker: Handle, method: str, arguments: tuple[object, ...]) -> Future[Any]:
        return getattr(worker, method).remote(*arguments).future()

    def explain(self, error: BaseException) -> Failure:
        if isinstance(error, OutOfMemoryError):
            return Failure("ran out of memory", f"\n\n{error}")
        if isinstance(error, RayTaskError):
            cause, uncoloured = error.cause, re.sub(r"\x1b\[\d+m", "", str(error))
            fatal = type(cause)(str(cause)) if isinstance(cause, UsageError | RunError) else None
            return Failure(f"raised {type(cause).__name__}: {cause}", f"\n\n{uncoloured}", fatal)
        return Failure("died", f"\n\n{error}")

    def share(self, value: object) -> Shared:
        return share(value)

    def learner_overdue(self) -> bool:
        waited = time.monotonic() - self._learner_asked
        if not self.learner_needs_gpu or waited < self._plan.config.runtime.wait:
            return False
        self._learner_asked = time.monotonic()
        return True

    def gives_up_on_gpu(self, mid_run: bool) -> bool:
        """A busy GPU is awaited without limit. With none, `auto` takes the CPU and `cuda` ends the run."""
        if self._nodes.has_gpu():
            return False
        if self._plan.config.learner.device == "cuda":
            raise (RunError if mid_run else UsageError)(self._waited_in_vain(NO_GPU))
        self.learner_needs_gpu = False
        self._reports.append(Notice("The cluster has no GPU any more, so the learner goes on with the CPU."))
        return True

    def check_actors_fit(self) -> None:
        """Busy nodes are waited for without limit, and missing ones for `runtime.wait`."""
        if self._shortage and time.monotonic() - self._started > self._plan.config.runtime.wait:
            self._shortage = self._find_shortage()
            if self._shortage:
                raise UsageError(self._waited_in_vain(self._shortage))

    def _spawn(self, worker: type, *arguments: object, node_id: str | None = None, **needs: float) -> Handle:
        options = {"num_cpus": 0, "enable_task_events": False, **needs}
        strategy = on_node(node_id) if node_id else "SPREAD"
        remote = self._remote_class(worker).options(**options, scheduling_strategy=strategy)
        return Handle(remote.remote(*arguments))

    def _actors_that_fit(self, nodes: list[Node]) -> int:
        actors = self._plan.config.actors
        return (
            min(actors.count, sum(int(n.cpus / actors.cpus) for n in nodes)) if actors.cpus else actors.count
        )

    def _check_memory(self) -> None:
        nodes = self._nodes.live()
        hosts = [node for node in nodes if (node.gpus if self.learner_needs_gpu else node.id == self._home)]
        if hosts:  # A GPU node may be yet to join.
            host = max(hosts, key=lambda node: node.memory)
            memory.check_learner_fits(self._plan, host.memory, f"node {host.address}")
            total = sum(node.memory for node in nodes)
            memory.check_actors_fit(self._plan, self._actors_that_fit(nodes), total, "the cluster")

    def _find_shortage(self) -> str | None:
        """Says why not even one actor fits, if that is so."""
        needed, largest = self._plan.config.actors.cpus, max(node.cpus for node in self._nodes.live())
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
        if shortage := NO_GPU if self.learner_needs_gpu and not self._nodes.has_gpu() else self._shortage:
            wait = self._plan.config.runtime.wait
            self._reports.append(Notice(f"{shortage} Waiting up to {wait:g} s for a node to join."))
        elif actors.count * actors.cpus > available:
            self._reports.append(
                Notice(
                    f"{actors.count} actors need {actors.count * actors.cpus:g} CPUs, and the cluster has "
                    f"{available:g}. Training starts with those that fit; the rest start as nodes join."
                )
            )
