"""A replay shard as a Ray actor. Kept apart from the other workers so that it imports little."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from paceline.buffers.sharding import Reply, Request, serve
from paceline.core.data import Chunk


@contextmanager
def setting_up() -> Iterator[None]:
    """What imports make lives for ever, and searching it for garbage takes a sixth of a worker's start."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


class Worker:
    def locate(self) -> str:
        """The first call to every worker: it returns once Ray has found room for the process."""
        import ray

        return ray.util.get_node_ip_address()


class ShardWorker(Worker):
    @setting_up()
    def setup(self, *arguments: Any) -> None:
        from paceline.buffers.replay import Replay

        self._replay = Replay(*arguments)

    def add(self, chunk: Chunk) -> int:
        self._replay.add(chunk)
        return self._replay.size

    def exchange(self, request: Request) -> Reply:
        return serve(self._replay, request)

    def size(self) -> int:
        return self._replay.size

    def ask(self, method: str, *arguments: Any) -> Any:
        return getattr(self._replay, method)(*arguments)
