"""The nodes of a Ray cluster, and how much memory each really has."""

from collections import defaultdict
from concurrent.futures import Future, wait
from typing import NamedTuple, TypedDict

import ray

from paceline.platform.planning.memory import machine_memory
from paceline.platform.runtimes.ray.worker import on_node

PROBE_SECONDS = 30.0


class Node(NamedTuple):
    """A live node of the cluster with its total resources, whether or not they are free."""

    id: str
    address: str
    cpus: float
    gpus: float
    memory: float


class _RayNode(TypedDict):
    """The fields that are read from an entry of `ray.nodes()`."""

    NodeID: str
    NodeManagerAddress: str
    Resources: dict[str, float]


class Nodes:
    """Lists the cluster's nodes, and asks each one for its own memory limit.

    Ray's figure can be too high: it misses a Slurm job's limit, and KubeRay declares a pod's whole limit as
    `memory`, to which Ray adds the object store.
    """

    def __init__(self) -> None:
        self.driver_id = ray.get_runtime_context().get_node_id()
        """The id of the driver's node."""
        self._limits: dict[str, Future[int]] = {self.driver_id: Future()}
        self._limits[self.driver_id].set_result(machine_memory())
        self._probe = ray.remote(num_cpus=0, max_calls=1, max_retries=0)(machine_memory)
        self.live()
        wait(self._limits.values(), PROBE_SECONDS)

    def live(self) -> list[Node]:
        """Returns the live nodes at once. A new node has Ray's memory figure until it reports its own."""
        return [self._describe(node) for node in ray.nodes() if node["Alive"]]

    def gpus(self) -> int:
        return sum(int(node.gpus) for node in self.live())

    def _describe(self, node: _RayNode) -> Node:
        node_id, offers = node["NodeID"], defaultdict(float, node["Resources"])
        if node_id not in self._limits:
            self._limits[node_id] = (
                self._probe.options(scheduling_strategy=on_node(node_id)).remote().future()
            )
        limit, size = self._limits[node_id], offers["memory"] + offers["object_store_memory"]
        if limit.done() and not limit.exception():
            size = min(size, limit.result())
        return Node(node_id, node["NodeManagerAddress"], offers["CPU"], offers["GPU"], size)
