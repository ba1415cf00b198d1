"""An actor's chunks on their way to the workers that store them."""

import time
from collections.abc import Callable
from typing import NamedTuple

import ray
from ray.exceptions import RayError

from paceline.core.data import Chunk
from paceline.core.protocols import Store
from paceline.core.reports import Collected
from paceline.platform.runtimes.ray.worker import MAX_WAIT_SECONDS, call, finished
from paceline.platform.runtimes.scheduling.contracts import Handle, Stores


class Delivery(NamedTuple):
    """A chunk whose store has not answered yet."""

    receipt: "ray.ObjectRef[int | None]"
    report: Collected
    overdue_at: float


class Outbox:
    """Sends an actor's chunks, with at most one in flight to each store.

    Chunks therefore cannot pile up, and a store that has frozen is skipped.
    """

    def __init__(self, turn: Callable[[int], int]) -> None:
        """Chunk number n goes to the free store at position `turn(n)`, modulo the number of free stores."""
        self._turn = turn
        self._stores: dict[int, Handle[Store]] = {}
        self._in_flight: dict[int, Delivery] = {}
        self._delivered: list[Collected] = []
        self._sent = 0

    @property
    def blocked(self) -> bool:
        return len(self._in_flight) == len(self._stores)

    def connect(self, stores: Stores) -> None:
        earlier, self._stores = (
            self._stores,
            {i: store for i, store in enumerate(stores) if store is not None},
        )
        self._receive(0)
        for index in [i for i in self._in_flight if self._stores.get(i) != earlier[i]]:
            self._count_as_lost(self._in_flight.pop(index).report)

    def wait_for_room(self, seconds: float) -> bool:
        """Returns whether another chunk can be sent."""
        if self.blocked:
            self._receive(seconds)
        return not self.blocked

    def send(self, chunk: Chunk, report: Collected) -> None:
        self._await_receipts()
        free = [index for index in self._stores if index not in self._in_flight]
        index = free[self._turn(self._sent) % len(free)]
        self._sent += 1
        receipt = call(self._stores[index], Store.add, chunk)
        self._in_flight[index] = Delivery(receipt, report, time.monotonic() + MAX_WAIT_SECONDS)

    def take_delivered(self) -> list[Collected]:
        """Returns the reports of the chunks that have been stored or lost since the last call."""
        self._await_receipts()
        delivered, self._delivered = self._delivered, []
        return delivered

    def _await_receipts(self) -> None:
        while self._in_flight:
            remaining = max(delivery.overdue_at for delivery in self._in_flight.values()) - time.monotonic()
            self._receive(max(0.0, remaining))
            if remaining <= 0:
                return

    def _receive(self, seconds: float) -> None:
        """Waits up to `seconds` for one store to confirm a chunk."""
        stores = {delivery.receipt: index for index, delivery in self._in_flight.items()}
        for receipt in finished(list(stores), seconds, at_most=1):
            report = self._in_flight.pop(stores[receipt]).report
            try:
                if size := ray.get(receipt):  # A queue does not report its size.
                    report.stored = stores[receipt], size
                self._delivered.append(report)
            except RayError:  # The store died or ran out of memory, and the driver will replace it.
                self._count_as_lost(report)

    def _count_as_lost(self, report: Collected) -> None:
        report.lost, report.inserted = report.inserted, 0
        self._delivered.append(report)
