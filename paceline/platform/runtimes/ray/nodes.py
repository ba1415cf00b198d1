"""The nodes of a Ray cluster, and how much memory each really has."""

from collections import defaultdict
from concurrent.futures import Future, wait
from typing import Any, NamedTuple

import ray

from paceline.platform.planning.memory import machine_memory
from paceline.platform.runtimes.ray.worker import on_node

PROBE_SECONDS = 30.0


class Node(NamedTuple):
    """A live node of the cluster, and all that it offers, whether or not that is free."""

    id: str
    address: str
    cpus: float
    gpus: float
    memory: float


class Nodes:
    """Asks each node for its own memory limit.

    Ray's figure can be too high: it misses a Slurm job's limit, and KubeRay declares a pod's whole limit as
    `memory`, to which Ray adds the object store.
    """

    def __init__(self) -> None:
        self.home = ray.get_runtime_context().get_node_id()
        """The id of the driver's node."""
        self._limits: dict[str, Future[int]] = {self.home: Future()}
        self._limits[self.home].set_result(machine_memory())
        self._probe = ray.remote(num_cpus=0, max_calls=1, max_retries=0)(machine_memory)
        self.live()
        wait(self._limits.values(), PROBE_SECONDS)

    def live(self) -> list[Node]:
        """Never waits. A node that has just joined has Ray's figure until it answers."""
        return [self._describe(node) for node in ray.nodes() if node["Alive"]]

    def has_gpu(self) -> bool:
        return any(node.gpus >= 1 for node in self.live())

    def _describe(self, node: dict[str, Any]) -> Node:
        node_id, offers = node["NodeID"], defaultdict(float, node["Resources"])
        if node_id not in self._limits:
            self._limits[node_id] = (
                self._probe.options(scheduling_strategy=on_node(node_id)).remote().future()
            )
        limit, size = self._limits[node_id], offers["memory"] + offers["object_store_memory"]
        if limit.done() and not limit.exception():
            size = min(size, limit.result())
        return Node(node_id, node["NodeManagerAddress"], offers["CPU"], offers["GPU"], size)
