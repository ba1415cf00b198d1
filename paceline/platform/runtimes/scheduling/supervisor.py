"""Keeps workers alive: tracks their calls, and replaces those that die, raise or fall silent."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Generic

from paceline.core.errors import RunError
from paceline.core.reports import Notice, WorkerReport
from paceline.platform.runtimes.base import Arguments, Result, WorkerLost
from paceline.platform.runtimes.scheduling.contracts import Cluster, Failure, Handle, Kind, RemoteWorker

SETUP_SECONDS = 120.0
MAX_FAILURES_IN_A_ROW = 3
RESTART_WINDOW = 3600.0


@dataclass(eq=False)
class Slot(Generic[Kind]):
    """A place for one worker, which outlives the processes that fill it."""

    kind: str
    timeout: float
    start: Callable[["Slot[Kind]"], Handle[Kind]]
    set_up: Callable[["Slot[Kind]"], None]
    """Called once the process has a node. Its owner then makes the first call, and sets `ready`."""
    on_lost: Callable[["Slot[Kind]"], int]
    """Returns how many transitions went with the worker."""
    index: int = 0
    set_aside: Callable[["Slot[Kind]"], bool] = lambda _: False
    """Asked about a worker that keeps failing. Returns whether the run goes on without it."""

    handle: Handle[Kind] | None = None
    node: str | None = None
    """None until the cluster has found room for the process."""
    ready: bool = False
    generation: int = 0
    calls: dict[Future[Any], "Call"] = field(default_factory=dict)
    heard: float = 0.0
    """When the worker last answered, or was called after being idle."""
    failures_in_a_row: int = 0
    """Its owner sets this to 0 whenever the worker does useful work."""
    restarts: deque[float] = field(default_factory=deque)

    @property
    def name(self) -> str:
        return f"the {self.kind}" if self.kind in ("learner", "evaluator") else f"{self.kind} {self.index}"


@dataclass(frozen=True)
class Call:
    """What is to happen when a call returns, and when it never will."""

    then: Callable[[Any], object] | None
    otherwise: Callable[[Exception], object] | None = None


class Supervisor:
    """Its work follows the answers that arrive. Only `replace_silent` looks at every worker."""

    def __init__(self, cluster: Cluster, max_restarts: int, reports: list[WorkerReport]) -> None:
        self.slots: dict[Slot[Any], None] = {}
        self.news = threading.Event()
        """Set, from any thread, when an answer arrives."""
        self._cluster = cluster
        self._max_restarts = max_restarts
        self._reports = reports
        self._answers: deque[tuple[Slot[Any], Future[Any]]] = deque()

    def start(self, slot: Slot[Kind]) -> None:
        """Fills the slot with a new process, in place of any that it has or is waiting for."""

        def located(node: str) -> None:
            slot.node = node
            slot.set_up(slot)

        self.slots[slot] = None
        self.vacate(slot)
        slot.handle = slot.start(slot)
        self._submit(slot, RemoteWorker.locate, (), Call(located))

    def call(
        self,
        slot: Slot[Kind],
        method: Callable[[Kind, *Arguments], Result],
        *arguments: *Arguments,
        then: Callable[[Result], object] | None = None,
    ) -> None:
        """`then` gets the result during a later `handle_answers`, unless the worker is lost first."""
        self._submit(slot, method, arguments, Call(then))

    def ask(
        self, slot: Slot[Kind], method: Callable[[Kind, *Arguments], Result], *arguments: *Arguments
    ) -> Future[Result]:
        """Makes a call for another thread to wait on. It ends in `WorkerLost` if there will be no result."""
        answer: Future[Result] = Future()
        if slot.ready:
            self._submit(slot, method, arguments, Call(answer.set_result, answer.set_exception))
        else:
            answer.set_exception(WorkerLost(f"{slot.name} is starting"))
        return answer

    def handle_answers(self) -> None:
        self.news.clear()
        while self._answers:
            slot, answer = self._answers.popleft()
            if (call := slot.calls.pop(answer, None)) is None:  # Its worker has been replaced since.
                continue
            slot.heard = self._cluster.now()
            if error := answer.exception():
                if call.otherwise:
                    call.otherwise(WorkerLost(f"{slot.name} was lost"))
                self._replace(slot, self._cluster.explain(error))
            elif call.then:
                call.then(answer.result())

    def replace_silent(self, grace: float) -> None:
        """`grace` is how long a call may take on purpose."""
        now = self._cluster.now()
        for slot in self.slots:
            allowed = slot.timeout if slot.ready else max(slot.timeout, SETUP_SECONDS)
            overdue = slot.node and slot.calls and now - slot.heard > allowed + grace
            if overdue and not any(answer.done() for answer in slot.calls):
                self._replace(slot, Failure(f"was silent for {allowed:g} s"))

    def vacate(self, slot: Slot[Kind]) -> None:
        if slot.handle is not None:
            self._cluster.stop(slot.handle)
        calls, slot.calls = slot.calls, {}
        slot.handle, slot.ready, slot.node = None, False, None
        for call in calls.values():
            if call.otherwise:
                call.otherwise(WorkerLost(f"{slot.name} was lost"))

    def close(self) -> None:
        for slot in self.slots:
            self.vacate(slot)

    def _submit(
        self, slot: Slot[Any], method: Callable[..., object], arguments: tuple[object, ...], call: Call
    ) -> None:
        def arrived(answer: Future[Any]) -> None:
            self._answers.append((slot, answer))
            self.news.set()

        assert slot.handle is not None
        if not slot.calls:
            slot.heard = self._cluster.now()
        answer = self._cluster.submit(slot.handle, method, *arguments)
        slot.calls[answer] = call
        answer.add_done_callback(arrived)

    def _replace(self, slot: Slot[Kind], failure: Failure) -> None:
        if failure.fatal:
            raise failure.fatal
        self.vacate(slot)
        lost = slot.on_lost(slot)
        if trouble := self._persistent_trouble(slot):
            if not slot.set_aside(slot):
                raise RunError(f"{slot.name} {trouble}. Last it {failure.summary}{failure.details}")
            text = f"{slot.name} {trouble}, so the run goes on without it. Last it {failure.summary}."
            self._reports.append(Notice(text, warning=slot.name))
            return
        slot.generation += 1
        loss = f" {lost:,} transitions were lost with it." if lost else ""
        self._reports.append(
            Notice(f"Replacing {slot.name}, which {failure.summary}.{loss}", slot.kind, lost)
        )
        self.start(slot)

    def _persistent_trouble(self, slot: Slot[Kind]) -> str | None:
        """Counts a failure, and says why the worker should not be replaced again, if that is so."""
        now = self._cluster.now()
        slot.failures_in_a_row += 1
        slot.restarts.append(now)
        while slot.restarts[0] < now - RESTART_WINDOW:
            slot.restarts.popleft()
        if slot.failures_in_a_row >= MAX_FAILURES_IN_A_ROW:
            return f"failed {slot.failures_in_a_row} times in a row"
        if len(slot.restarts) > self._max_restarts:
            return f"needs more than runtime.max_restarts={self._max_restarts} restarts in an hour"
        return None
