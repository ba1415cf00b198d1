"""A replay shard as a Ray actor. It is apart from the other workers so that its process imports little."""

import os
from collections.abc import Callable
from pathlib import Path

import ray
from ray.exceptions import RayError

from paceline.buffers.layout import ShardSettings
from paceline.buffers.sharding import Reply, Request
from paceline.core.data import Chunk, State
from paceline.platform.runtimes.ray.worker import RayWorker, on_node, setting_up
from paceline.platform.runtimes.shard import Shard, ShardStatus
from paceline.platform.storage.bundles import write_file


class ShardWorker(RayWorker, Shard):
    """A shard that tells the driver of its failures, and can save from a node without the run's folder."""

    def __init__(self, driver_node: str) -> None:
        self._driver_node = driver_node

    @setting_up()
    def setup(self, settings: ShardSettings) -> None:
        super().setup(settings)

    def add(self, chunk: Chunk) -> int:
        with self.remembering_failure():
            return super().add(chunk)

    def exchange(self, request: Request) -> Reply:
        with self.remembering_failure():
            return super().exchange(request)

    def status(self) -> ShardStatus:
        self.check()
        return super().status()

    def _writer_into(self, folder: Path) -> Callable[[str, State], int]:
        # The folder's name is unique, so a node that sees it shares the driver's file system.
        if os.access(folder, os.W_OK):
            return super()._writer_into(folder)
        writer = ray.remote(write_file).options(num_cpus=0, scheduling_strategy=on_node(self._driver_node))

        def write_on_drivers_node(name: str, state: State) -> int:
            try:
                return ray.get(writer.remote(folder, name, state))
            except RayError as error:
                raise OSError(str(getattr(error, "cause", error))) from None

        return write_on_drivers_node
