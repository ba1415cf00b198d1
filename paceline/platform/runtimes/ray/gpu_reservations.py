"""Gives each learner a GPU, and puts the policy servers on those same GPUs.

A server takes no GPU of its own, because jobs that each waited for one more could deadlock.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from ray.util.placement_group import PlacementGroup, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from paceline.platform.runtimes.ray.nodes import Nodes
from paceline.platform.runtimes.ray.placement_internals import preferably_on, reserve_gpu_preferably_on
from paceline.platform.runtimes.scheduling.contracts import Handle, Kind

LEARNERS_SHARE = 0.5  # Ray only counts such shares, and limits neither a worker's time nor its memory.


@dataclass
class SharedGpu:
    """One GPU that is held for a learner and its servers, and that moves with them if its node is lost."""

    group: PlacementGroup
    workers: list[object] = field(default_factory=list)


class GpuReservations:
    """Starts the workers that need a GPU. Each `spawn` takes the options of a Ray actor.

    Learners prefer the driver's node, which a run cannot outlive anyway.
    """

    def __init__(self, nodes: Nodes, learners: int, servers: int) -> None:
        self._nodes = nodes
        self._servers_per_gpu = math.ceil(servers / learners)
        self._shared: dict[int, SharedGpu] = {}
        """The GPUs that learners share with servers, by the learner's index."""

    def start_learner(self, index: int, spawn: Callable[..., Handle[Kind]]) -> Handle[Kind]:
        unfit, driver = self._nodes.with_other_gpus(), self._nodes.driver_id
        labels = {"ray.io/node-id": f"!in({','.join(unfit)})"} if unfit else {}
        if not self._servers_per_gpu:
            return spawn(num_gpus=1, label_selector=labels, scheduling_strategy=preferably_on(driver))
        if index not in self._shared:
            self._shared[index] = SharedGpu(reserve_gpu_preferably_on(driver, labels))
        return self._start_on(self._shared[index], LEARNERS_SHARE, spawn)

    def start_server(self, spawn: Callable[..., Handle[Kind]]) -> Handle[Kind]:
        """Call this only after the learners have been started."""
        emptiest = min(self._shared.values(), key=lambda gpu: len(gpu.workers))
        share = math.floor(1000 * (1 - LEARNERS_SHARE) / self._servers_per_gpu) / 1000
        return self._start_on(emptiest, share, spawn)

    def note_stopped(self, worker: Handle[object]) -> None:
        """Gives a GPU back to the cluster once its last worker has been stopped."""
        for index, gpu in list(self._shared.items()):
            gpu.workers = [other for other in gpu.workers if other is not worker]
            if not gpu.workers:
                remove_placement_group(self._shared.pop(index).group)

    def _start_on(self, gpu: SharedGpu, share: float, spawn: Callable[..., Handle[Kind]]) -> Handle[Kind]:
        worker = spawn(num_gpus=share, scheduling_strategy=PlacementGroupSchedulingStrategy(gpu.group, 0))
        gpu.workers.append(worker)
        return worker
