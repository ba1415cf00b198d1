"""The nodes of a Ray cluster, with the memory and the GPUs that each really has."""

import importlib.util
import platform
import runpy
from collections import defaultdict
from concurrent.futures import Future, wait
from pathlib import Path
from typing import NamedTuple, TypedDict

import ray

from paceline.platform.planning.memory import machine_memory
from paceline.platform.runtimes.ray.placement_internals import gpu_maker
from paceline.platform.runtimes.ray.worker import on_node

PROBE_SECONDS = 30.0


class Node(NamedTuple):
    """A live node of the cluster with its total resources, whether or not they are free."""

    id: str
    address: str
    cpus: float
    gpus: float
    """Only CUDA devices count."""
    memory: float


class Machine(NamedTuple):
    """What a node says of itself."""

    memory: int
    other_gpus: bool
    """Whether any GPUs that Ray offers there are no CUDA devices, as Apple's are not."""


def describe_this_machine() -> Machine:
    maker = "Apple" if platform.system() == "Darwin" else gpu_maker()
    return Machine(
        machine_memory(), maker in ("Apple", "Intel") or (maker == "AMD" and not _torch_has_rocm())
    )


def _torch_has_rocm() -> bool:
    """Such a build presents AMD's GPUs as CUDA devices. Importing torch to ask would take seconds."""
    spec = importlib.util.find_spec("torch")
    return bool(
        spec and spec.origin and runpy.run_path(str(Path(spec.origin).with_name("version.py"))).get("hip")
    )


class _RayNode(TypedDict):
    """The fields that are read from an entry of `ray.nodes()`."""

    NodeID: str
    NodeManagerAddress: str
    Resources: dict[str, float]


class Nodes:
    """Lists the cluster's nodes, and asks each one for its own memory limit and its kind of GPU.

    Ray's figure can be too high: it misses a Slurm job's limit, and KubeRay declares a pod's whole limit as
    `memory`, to which Ray adds the object store.
    """

    def __init__(self) -> None:
        self.driver_id = ray.get_runtime_context().get_node_id()
        """The id of the driver's node."""
        self._machines: dict[str, Future[Machine]] = {self.driver_id: Future()}
        self._machines[self.driver_id].set_result(describe_this_machine())
        self._probe = ray.remote(num_cpus=0, max_calls=1, max_retries=0)(describe_this_machine)
        self.live()
        wait(self._machines.values(), PROBE_SECONDS)

    def live(self) -> list[Node]:
        """Returns the live nodes at once. A new node has Ray's figures until it reports its own."""
        return [self._describe(node) for node in ray.nodes() if node["Alive"]]

    def gpus(self) -> int:
        return sum(int(node.gpus) for node in self.live())

    def with_other_gpus(self) -> list[str]:
        """Returns the ids of the nodes whose GPUs a learner cannot use."""
        return [node.id for node in self.live() if (machine := self._answer(node.id)) and machine.other_gpus]

    def _answer(self, node_id: str) -> Machine | None:
        answer = self._machines[node_id]
        return answer.result() if answer.done() and not answer.exception() else None

    def _describe(self, node: _RayNode) -> Node:
        node_id, offers = node["NodeID"], defaultdict(float, node["Resources"])
        if node_id not in self._machines:
            self._machines[node_id] = (
                self._probe.options(scheduling_strategy=on_node(node_id)).remote().future()
            )
        gpus, size = offers["GPU"], offers["memory"] + offers["object_store_memory"]
        if machine := self._answer(node_id):
            gpus, size = 0 if machine.other_gpus else gpus, min(size, machine.memory)
        return Node(node_id, node["NodeManagerAddress"], offers["CPU"], gpus, size)
