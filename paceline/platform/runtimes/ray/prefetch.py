"""Prefetching on Ray: the shards draw the learner's next group while it trains on the present one."""

from typing import NamedTuple

import ray
from ray.exceptions import RayError

from paceline.buffers.feeds import Draws
from paceline.buffers.sharding import Reply, Request, ShardedSampler
from paceline.platform.runtimes.ray.worker import MAX_WAIT_SECONDS, call, finished
from paceline.platform.runtimes.scheduling.contracts import Handle
from paceline.platform.runtimes.shard import Shard


class Exchange(NamedTuple):
    """A request to a shard, and the reference to its future reply."""

    request: Request
    reply: "ray.ObjectRef[Reply]"


class Prefetcher:
    """The `ShardLink` on Ray. A shard that is late is left out, and its reply joins a later group."""

    def __init__(self) -> None:
        self.multiple = 1
        """The number of planned groups that are drawn as the next one."""
        self._shards: list[Handle[Shard] | None] = []
        self._pending: dict[int, Exchange] = {}
        self._late: set[int] = set()

    def connect(self, shards: list[Handle[Shard] | None]) -> None:
        self._pending = {i: asked for i, asked in self._pending.items() if shards[i] == self._shards[i]}
        self._late &= self._pending.keys()
        self._shards = shards

    def draw(self, sampler: ShardedSampler, batches: int) -> Draws | None:
        if self._pending.keys() <= self._late:  # No request has been sent in advance.
            self._send(sampler.requests(batches))
        if draws := self._receive():
            sampler.note_masses(draws.replies)
            self._send(sampler.requests(batches * self.multiple))
        return draws

    def send_priorities(self, sampler: ShardedSampler) -> None:
        """Does nothing, because the priorities travel with the next requests."""

    def _send(self, requests: list[Request]) -> None:
        for index, shard in enumerate(self._shards):
            if shard is not None and index not in self._pending:
                self._pending[index] = Exchange(requests[index], call(shard, Shard.exchange, requests[index]))

    def _receive(self) -> Draws | None:
        """Returns None if all shards are late."""
        pending = self._pending
        finished([pending[index].reply for index in pending.keys() - self._late or pending], MAX_WAIT_SECONDS)
        if not (arrived := finished([exchange.reply for exchange in pending.values()], 0)):
            return None
        answered = {index: pending.pop(index) for index in list(pending) if pending[index].reply in arrived}
        self._late = set(pending)
        exchanges = [answered.get(index) for index in range(len(self._shards))]
        return Draws(
            [e.request if e else None for e in exchanges], [_reply_of(e) if e else None for e in exchanges]
        )


def _reply_of(exchange: Exchange) -> Reply | None:
    try:
        return ray.get(exchange.reply)
    except RayError:  # The shard died or ran out of memory, and the driver will replace it.
        return None
