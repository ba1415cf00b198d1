"""The learner's requests to the shards, which draw the next group while the present one trains."""

from typing import Any, NamedTuple

import ray
from ray.actor import ActorHandle
from ray.exceptions import RayError

from paceline.buffers.sharding import Reply, Request
from paceline.platform.runtimes.ray.worker import PATIENCE, finished


class Exchange(NamedTuple):
    """A request, and the reply that its shard owes."""

    request: Request
    reply: "ray.ObjectRef[Reply]"


class Prefetcher:
    """A shard that keeps the others waiting is left out, until the reply that it owes joins a later group."""

    def __init__(self) -> None:
        self._shards: list[ActorHandle[Any] | None] = []
        self._pending: dict[int, Exchange] = {}
        self._late: set[int] = set()

    @property
    def idle(self) -> bool:
        """Whether no request is under way, apart from those to late shards."""
        return self._pending.keys() <= self._late

    def connect(self, shards: "list[ActorHandle[Any] | None]") -> None:
        self._pending = {i: owed for i, owed in self._pending.items() if shards[i] == self._shards[i]}
        self._late &= self._pending.keys()
        self._shards = shards

    def send(self, requests: list[Request]) -> None:
        for index, shard in enumerate(self._shards):
            if shard is not None and index not in self._pending:
                self._pending[index] = Exchange(requests[index], shard.exchange.remote(requests[index]))

    def receive(self) -> tuple[list[Request | None], list[Reply | None]] | None:
        """Returns each shard's request and reply, or None for those of a late one, or if all are late."""
        pending = self._pending
        finished([pending[index].reply for index in pending.keys() - self._late or pending], PATIENCE)
        if not (arrived := finished([exchange.reply for exchange in pending.values()], 0)):
            return None
        answered = {index: pending.pop(index) for index in list(pending) if pending[index].reply in arrived}
        self._late = set(pending)
        exchanges = [answered.get(index) for index in range(len(self._shards))]
        return [e.request if e else None for e in exchanges], [_reply_of(e) if e else None for e in exchanges]


def _reply_of(exchange: Exchange) -> Reply | None:
    try:
        return ray.get(exchange.reply)
    except RayError:  # The shard died or ran out of memory, and the driver will replace it.
        return None
