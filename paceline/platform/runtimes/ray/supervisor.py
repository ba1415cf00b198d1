"""Keeps workers alive: tracks their calls, and replaces those that die, raise or fall silent."""

import re
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from paceline.core.errors import RunError, UsageError
from paceline.core.reports import Notice, Report
from paceline.platform.runtimes.base import WorkerLost, WorkerStatus

SETUP_SECONDS = 120.0
MAX_FAILURES_IN_A_ROW = 3
RESTART_WINDOW = 3600.0


@dataclass(eq=False)
class Slot:
    """A place for one worker, which outlives the processes that fill it."""

    kind: str
    timeout: float
    spawn: Callable[["Slot"], Any]
    setup_arguments: Callable[["Slot"], tuple[Any, ...]]
    on_ready: Callable[["Slot", Any], None]
    on_lost: Callable[["Slot"], int]
    """Returns how many transitions went with the worker."""

    index: int = 0
    handle: Any = None
    node: str | None = None
    """None until Ray has found room for it."""
    ready: bool = False
    generation: int = 0
    calls: int = 0
    heard: float = 0.0
    failures_in_a_row: int = 0
    """Its owner sets this to 0 whenever the worker does useful work."""
    restarts: deque[float] = field(default_factory=deque)

    @property
    def name(self) -> str:
        return f"the {self.kind}" if self.kind in ("learner", "evaluator") else f"{self.kind} {self.index}"


class Supervisor:
    def __init__(self, max_restarts: int, reports: list[Report]) -> None:
        self._max_restarts = max_restarts
        self._reports = reports
        self._slots: list[Slot] = []
        self._calls: dict[Any, tuple[Slot, Callable[[Any], None] | None]] = {}

    def start(self, slot: Slot) -> None:
        """Fill the slot with a new process, in place of any that it has or is waiting for."""

        def located(node: str) -> None:
            slot.node = node
            self.call(slot, "setup", *slot.setup_arguments(slot), then=set_up)

        def set_up(result: Any) -> None:
            slot.ready = True
            slot.on_ready(slot, result)

        if slot not in self._slots:
            self._slots.append(slot)
        self.vacate(slot)
        slot.handle = slot.spawn(slot)
        self.call(slot, "locate", then=located)

    def call(
        self, slot: Slot, method: str, *arguments: Any, then: Callable[[Any], None] | None = None
    ) -> None:
        """`then` gets the result during a later `poll`, unless the worker is lost first."""
        if not slot.calls:
            slot.heard = time.monotonic()
        slot.calls += 1
        self._calls[getattr(slot.handle, method).remote(*arguments)] = slot, then

    def ask(self, slot: Slot, method: str, *arguments: Any) -> Any:
        if not slot.ready:
            raise WorkerLost(f"{slot.name} is starting")
        try:
            return ray.get(getattr(slot.handle, method).remote(*arguments), timeout=slot.timeout)
        except RayError as error:
            self._replace(slot, error)
            raise WorkerLost(f"{slot.name} was lost") from error

    def poll(self, seconds: float) -> None:
        """Wait up to `seconds` for a result, handle all there are, and replace the workers that need it."""
        pending = list(self._calls)
        if not pending:
            time.sleep(seconds)
        elif ray.wait(pending, timeout=seconds)[0]:
            for reference in ray.wait(pending, num_returns=len(pending), timeout=0)[0]:
                self._receive(reference)
        for slot in self._slots:
            allowed = slot.timeout if slot.ready else max(slot.timeout, SETUP_SECONDS)
            if (
                slot.node
                and slot.calls
                and time.monotonic() - slot.heard > allowed
                and not self._has_news(slot)
            ):
                self._replace(slot, TimeoutError(f"was silent for {allowed:g} s"))

    def statuses(self) -> list[WorkerStatus]:
        to_wall_clock = time.time() - time.monotonic()
        return [
            WorkerStatus(
                slot.name.removeprefix("the "),
                slot.node,
                slot.generation,
                slot.heard + to_wall_clock if slot.node else None,
            )
            for slot in self._slots
        ]

    def close(self) -> None:
        for slot in self._slots:
            self.vacate(slot)

    def vacate(self, slot: Slot) -> None:
        if slot.handle is not None:
            ray.kill(slot.handle)
        self._calls = {ref: call for ref, call in self._calls.items() if call[0] is not slot}
        slot.handle, slot.ready, slot.node, slot.calls = None, False, None, 0

    def _has_news(self, slot: Slot) -> bool:
        return bool(ray.wait([ref for ref, (owner, _) in self._calls.items() if owner is slot], timeout=0)[0])

    def _receive(self, reference: Any) -> None:
        if reference not in self._calls:  # its worker has just been replaced
            return
        slot, then = self._calls.pop(reference)
        slot.calls -= 1
        slot.heard = time.monotonic()
        try:
            result = ray.get(reference)
        except RayError as error:
            self._replace(slot, error)
            return
        if then:
            then(result)

    def _replace(self, slot: Slot, error: Exception) -> None:
        if isinstance(error, RayTaskError) and isinstance(error.cause, UsageError | RunError):
            raise type(error.cause)(str(error.cause)) from None
        summary, details = _describe(error)
        now = time.monotonic()
        slot.failures_in_a_row += 1
        slot.restarts.append(now)
        while slot.restarts[0] < now - RESTART_WINDOW:
            slot.restarts.popleft()
        if slot.failures_in_a_row >= MAX_FAILURES_IN_A_ROW:
            raise RunError(
                f"{slot.name} failed {slot.failures_in_a_row} times in a row. Last it {summary}{details}"
            )
        if len(slot.restarts) > self._max_restarts:
            raise RunError(
                f"{slot.name} needs more than runtime.max_restarts={self._max_restarts} restarts in an hour. "
                f"Last it {summary}{details}"
            )
        self.vacate(slot)
        slot.generation += 1
        lost = slot.on_lost(slot)
        loss = f" {lost:,} transitions were lost with it." if lost else ""
        self._reports.append(Notice(f"Replacing {slot.name}, which {summary}.{loss}", slot.kind, lost))
        self.start(slot)


def _describe(error: Exception) -> tuple[str, str]:
    """What the worker did, in a few words, and the traceback or Ray's account."""
    if isinstance(error, RayTaskError):
        uncoloured = re.sub(r"\x1b\[\d+m", "", str(error))
        return f"raised {type(error.cause).__name__}: {error.cause}", f"\n\n{uncoloured}"
    if isinstance(error, TimeoutError):
        return ("did not answer" if isinstance(error, RayError) else str(error)), ""
    return "died", f"\n\n{error}"
