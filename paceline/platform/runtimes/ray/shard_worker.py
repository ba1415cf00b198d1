"""A replay shard as a Ray actor. Kept apart from the other workers so that it imports little."""

from typing import Any

from paceline.buffers.sharding import Reply, Request, serve
from paceline.core.data import Chunk


class Worker:
    def locate(self) -> str:
        """The first call to every worker: it returns once Ray has found room for the process."""
        import ray

        return ray.util.get_node_ip_address()


class ShardWorker(Worker):
    def setup(self, *arguments: Any) -> None:
        from paceline.buffers.replay import Replay

        self._replay = Replay(*arguments)

    def add(self, chunk: Chunk) -> None:
        self._replay.add(chunk)

    def exchange(self, request: Request) -> Reply:
        return serve(self._replay, request)

    def size(self) -> int:
        return self._replay.size

    def ask(self, method: str, *arguments: Any) -> Any:
        return getattr(self._replay, method)(*arguments)
