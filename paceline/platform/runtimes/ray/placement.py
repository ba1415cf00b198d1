"""Decides on which node of a Ray cluster each worker runs.

Only rollout actors reserve CPUs, and they start after the learner has its GPU. A job that holds one actor can
therefore finish, and jobs that share a cluster cannot deadlock.
"""

import re
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import cache, partial
from typing import cast

import ray
from ray.actor import ActorClass, ActorHandle
from ray.exceptions import OutOfMemoryError, RayTaskError

from paceline.buffers.layout import ShardSettings
from paceline.core.errors import RunError, UsageError
from paceline.core.reports import Notice, WorkerReport
from paceline.platform.planning.memory import MemoryNeeds
from paceline.platform.runtimes.actor_factory import ActorFactory
from paceline.platform.runtimes.base import Arguments, Result
from paceline.platform.runtimes.factories import EvaluationFactory, LearnerFactory, ServerFactory
from paceline.platform.runtimes.ray.actor_worker import ActorWorker
from paceline.platform.runtimes.ray.evaluator_worker import EvaluatorWorker
from paceline.platform.runtimes.ray.gpu_reservations import GpuReservations
from paceline.platform.runtimes.ray.internals import read_pulse
from paceline.platform.runtimes.ray.learner_worker import LearnerWorker
from paceline.platform.runtimes.ray.nodes import Node, Nodes
from paceline.platform.runtimes.ray.server_worker import ServerWorker
from paceline.platform.runtimes.ray.shard_worker import ShardWorker
from paceline.platform.runtimes.ray.worker import call, on_node, share
from paceline.platform.runtimes.scheduling.contracts import (
    Failure,
    Handle,
    Kind,
    RemoteActor,
    RemoteEvaluator,
    RemoteLearner,
    RemoteServer,
    Shared,
    Value,
)
from paceline.platform.runtimes.shard import Shard


class RayCluster:
    """The scheduler's `Cluster` on Ray."""

    def __init__(
        self,
        actors: ActorFactory,
        learner: LearnerFactory,
        servers: ServerFactory,
        evaluation: EvaluationFactory,
        wait_seconds: float,
        reports: list[WorkerReport],
    ) -> None:
        """`wait_seconds` is how long to wait for a node with a CPU or a GPU that the cluster lacks."""
        self._actors, self._shards, self._seeds = actors.actors, learner.path.shards, learner.seeds
        self._device, self._memory = learner.settings.device, MemoryNeeds(learner.path)
        self._learner, self._learners = learner, learner.path.learners
        self._learner_nodes: dict[int, str] = {}
        self._wait_seconds = wait_seconds
        self._reports = reports
        self._nodes = Nodes()
        self._driver_node = self._nodes.driver_id
        self._gpus = GpuReservations(self._nodes, self._learners, learner.path.policy_servers)
        # Ray exports a class again each time that it is wrapped.
        self._remote_class: Callable[[type], ActorClass] = cache(ray.remote)
        self._promised: dict[int, tuple[str, float]] = {}
        """Each shard's node and the bytes of memory that it will stay within, by the shard's index."""
        self._started = self._learner_asked = time.monotonic()
        self.learner_needs_gpu = self._device == "cuda" or (self._device == "auto" and self._nodes.gpus() > 0)
        self._shortage = self._find_shortage()
        self._check_memory()
        self._announce()
        self.actor_factory, self.learner_factory = share(actors), self._share_learner_factory()
        self.server_factory, self.evaluation_factory = share(servers), share(evaluation)
        self._node_count, self._nodes_counted = 1, -1.0

    @property
    def has_many_nodes(self) -> bool:
        if self._node_count == 1 and time.monotonic() - self._nodes_counted > 1:
            self._node_count, self._nodes_counted = len(self._nodes.live()), time.monotonic()
        return self._node_count > 1

    def now(self) -> float:
        return time.monotonic()

    def pulse(self, worker: Handle[object]) -> int | None:
        return read_pulse(cast(ActorHandle, worker.address))

    def start_actor(self) -> Handle[RemoteActor]:
        return self._spawn(ActorWorker, num_cpus=self._actors.cpus)

    def start_learner(self, index: int) -> Handle[RemoteLearner]:
        """Without GPUs, the first learner goes to the driver's node and the others are spread out."""
        self._learner_asked = time.monotonic()
        if self.learner_needs_gpu:
            return self._gpus.start_learner(index, partial(self._spawn, LearnerWorker, self._driver_node))
        nodes = self._nodes_but(self._learner_nodes.pop(index, None))
        taken = list(self._learner_nodes.values())
        emptiest = max(
            nodes, key=lambda node: (node.cpus / (taken.count(node.id) + 1), -taken.count(node.id))
        )
        self._learner_nodes[index] = emptiest.id if index else self._driver_node
        return self._spawn(LearnerWorker, self._driver_node, node_id=self._learner_nodes[index])

    def start_server(self) -> Handle[RemoteServer]:
        if not self.learner_needs_gpu:
            return self._spawn(ServerWorker)
        return self._gpus.start_server(partial(self._spawn, ServerWorker))

    def start_evaluator(self) -> Handle[RemoteEvaluator]:
        return self._spawn(EvaluatorWorker, node_id=self._driver_node)

    def start_shard(self, index: int, generation: int) -> tuple[Handle[Shard], ShardSettings]:
        """Starts a shard on the node that would then have the most memory per shard."""
        replaced, _ = self._promised.pop(index, (None, 0))
        needs, nodes = self._memory, self._nodes_but(replaced)
        held = {node.id: [size for at, size in self._promised.values() if at == node.id] for node in nodes}
        node = max(nodes, key=lambda node: node.memory / (len(held[node.id]) + 1))
        taken = sum(held[node.id])
        try:
            needs.check_shards_fit(1, node.memory, f"node {node.address}", taken)
        except UsageError as error:
            if replaced is None:
                raise
            raise RunError(f"With a node gone, shard {index} has no room. {error}") from None
        others = needs.learners_and_servers + self._actors_that_fit(nodes) * needs.actor
        fair_share = (sum(node.memory for node in nodes) - others) / len(self._shards.capacities)
        promise = needs.promise_to_shard(min(fair_share, node.memory - taken))
        self._promised[index] = node.id, promise
        settings = self._shards.settings(index, generation, self._seeds, needs.block_bytes(promise))
        return self._spawn(ShardWorker, self._driver_node, node_id=node.id), settings

    def stop(self, worker: Handle[object]) -> None:
        ray.kill(cast(ActorHandle, worker.address))
        self._gpus.note_stopped(worker)

    def submit(
        self, worker: Handle[Kind], method: Callable[[Kind, *Arguments], Result], *arguments: *Arguments
    ) -> Future[Result]:
        return call(worker, method, *arguments).future()

    def explain(self, error: BaseException) -> Failure:
        if isinstance(error, OutOfMemoryError):
            return Failure("ran out of memory", f"\n\n{error}")
        if isinstance(error, RayTaskError):
            cause, uncoloured = error.cause, re.sub(r"\x1b\[\d+m", "", str(error))
            fatal = type(cause)(str(cause)) if isinstance(cause, UsageError | RunError) else None
            return Failure(f"raised {type(cause).__name__}: {cause}", f"\n\n{uncoloured}", fatal)
        return Failure("died", f"\n\n{error}")

    def share(self, value: Value) -> Shared[Value]:
        return share(value)

    def learner_overdue(self) -> bool:
        waited = time.monotonic() - self._learner_asked
        if not self.learner_needs_gpu or waited < self._wait_seconds:
            return False
        self._learner_asked = time.monotonic()
        return True

    def gives_up_on_gpu(self, mid_run: bool) -> bool:
        """Waits without limit for busy GPUs. With too few left, `auto` takes the CPU and `cuda` fails."""
        if not (shortage := self._gpu_shortage()):
            return False
        if self._device == "cuda" or (self._nodes.gpus() and not mid_run):
            raise (RunError if mid_run else UsageError)(self._timeout_message(shortage))
        self.learner_needs_gpu = False
        self.learner_factory = self._share_learner_factory()
        self._reports.append(Notice(f"{shortage} Training goes on with the CPU."))
        return True

    def check_actors_fit(self) -> None:
        """Waits without limit for busy nodes, and for `runtime.wait` seconds for missing ones."""
        if self._shortage and time.monotonic() - self._started > self._wait_seconds:
            self._shortage = self._find_shortage()
            if self._shortage:
                raise UsageError(self._timeout_message(self._shortage))

    def _share_learner_factory(self) -> Shared[LearnerFactory]:
        """Ray hides no GPU from a learner that reserved none, so `auto` would take one that is another's."""
        if self.learner_needs_gpu:
            return share(self._learner)
        return share(replace(self._learner, settings=replace(self._learner.settings, device="cpu")))

    def _spawn(
        self, worker: type[Kind], *arguments: object, node_id: str | None = None, **needs: object
    ) -> Handle[Kind]:
        strategy = on_node(node_id) if node_id else "SPREAD"
        options = {"num_cpus": 0, "enable_task_events": False, "scheduling_strategy": strategy, **needs}
        remote = self._remote_class(worker).options(**options)
        return Handle(remote.remote(*arguments))

    def _nodes_but(self, replaced: str | None) -> list[Node]:
        """A node that has just died counts as alive for a while, so a replacement avoids it if it can."""
        return [node for node in self._nodes.live() if node.id != replaced or replaced == self._driver_node]

    def _gpu_shortage(self) -> str | None:
        if (gpus := self._nodes.gpus()) >= self._learners:
            return None
        count = self._learners
        need = "The learner needs 1 GPU" if count == 1 else f"The {count} learners need {count} GPUs"
        return f"{need}, and the cluster has {gpus}."

    def _actors_that_fit(self, nodes: list[Node]) -> int:
        actors = self._actors
        return (
            min(actors.count, sum(int(n.cpus / actors.cpus) for n in nodes)) if actors.cpus else actors.count
        )

    def _check_memory(self) -> None:
        nodes = self._nodes.live()
        hosts = [
            node for node in nodes if (node.gpus if self.learner_needs_gpu else node.id == self._driver_node)
        ]
        if hosts:  # There may be no host yet, if a GPU node is still to join.
            host = max(hosts, key=lambda node: node.memory)
            self._memory.check_learner_fits(host.memory, f"node {host.address}")
            total = sum(node.memory for node in nodes)
            self._memory.check_actors_fit(self._actors_that_fit(nodes), total, "the cluster")

    def _find_shortage(self) -> str | None:
        """Returns the reason why not even one actor fits on any node, or None if one does."""
        needed, largest = self._actors.cpus, max(node.cpus for node in self._nodes.live())
        if needed > largest:
            return f"An actor needs {needed:g} CPUs, and the cluster's largest node has {largest:g}."
        return None

    def _timeout_message(self, shortage: str) -> str:
        return (
            f"{shortage} No node with more joined within runtime.wait={self._wait_seconds:g} s. "
            "Add one, or change learner.device, learner.count or actors.cpus."
        )

    def _announce(self) -> None:
        actors, available = self._actors, ray.cluster_resources().get("CPU", 0)
        if shortage := (self._gpu_shortage() if self.learner_needs_gpu else None) or self._shortage:
            wait = self._wait_seconds
            self._reports.append(Notice(f"{shortage} Waiting up to {wait:g} s for a node to join."))
        elif actors.count * actors.cpus > available:
            self._reports.append(
                Notice(
                    f"{actors.count} actors need {actors.count * actors.cpus:g} CPUs, and the cluster has "
                    f"{available:g}. Training starts with those that fit; the rest start as nodes join."
                )
            )
