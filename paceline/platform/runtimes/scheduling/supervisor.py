"""Keeps workers alive: tracks their calls, and replaces those that die, raise or fall silent."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol

from paceline.core.errors import RunError
from paceline.core.reports import Notice, WorkerReport
from paceline.platform.runtimes.base import Arguments, Result, WorkerLost
from paceline.platform.runtimes.scheduling.contracts import Cluster, Failure, Handle, Kind, RemoteWorker
from paceline.platform.runtimes.scheduling.patience import Patience

LOOKS_PER_TIMEOUT = 10
SETUP_SECONDS = 120.0
MAX_FAILURES_IN_A_ROW = 3
RESTART_WINDOW_SECONDS = 3600.0


class Answer(Protocol):
    """The future of a call, whatever the type of its result."""

    def done(self) -> bool: ...

    def exception(self) -> BaseException | None: ...


@dataclass(eq=False)
class Slot(Generic[Kind]):
    """A place for one worker, which outlives the processes that fill it."""

    kind: str
    patience: Patience
    start: Callable[["Slot[Kind]"], Handle[Kind]]
    set_up: Callable[["Slot[Kind]"], None]
    """This is called once the process has a node. It makes the first call, and later sets `ready`."""
    on_lost: Callable[["Slot[Kind]"], int]
    """This is called when the worker is lost, and returns how many transitions were lost with it."""
    index: int = 0
    set_aside: Callable[["Slot[Kind]"], bool] = lambda _: False
    """This is called if the worker keeps failing, and returns whether the run goes on without it."""
    only: bool = False
    """Whether this is the run's only worker of its kind, and so is named without a number."""

    handle: Handle[Kind] | None = None
    node: str | None = None
    """The address of the worker's node, or None until the cluster has found room for the process."""
    ready: bool = False
    generation: int = 0
    calls: dict[Answer, "Call"] = field(default_factory=dict)
    last_heard: float = 0.0
    """When the worker last answered or showed progress, or was called after being idle."""
    pulse: int | None = None
    pulse_read_at: float = 0.0
    failures_in_a_row: int = 0
    """The slot's owner resets this count whenever the worker does useful work."""
    restarts: deque[float] = field(default_factory=deque)

    @property
    def name(self) -> str:
        return f"the {self.kind}" if self.only else f"{self.kind} {self.index}"


@dataclass(frozen=True)
class Call:
    """The callbacks of one call: `then` if it returns, and `otherwise` if its worker is lost first."""

    then: Callable[[], object]
    otherwise: Callable[[Exception], object] | None


class Supervisor:
    """Makes calls to workers, handles their answers, and replaces the workers that fail.

    Its cost grows with the answers that arrive, since only `replace_silent` looks at every worker.
    """

    def __init__(self, cluster: Cluster, max_restarts: int, reports: list[WorkerReport]) -> None:
        self.slots: dict[Slot[Any], None] = {}
        self.news = threading.Event()
        """This event is set, from any thread, when an answer arrives."""
        self._cluster = cluster
        self._max_restarts = max_restarts
        self._reports = reports
        self._answers: deque[tuple[Slot[Any], Answer]] = deque()

    def start(self, slot: Slot[Kind]) -> None:
        """Fills the slot with a new process, in place of any that it has or is waiting for."""

        def located(node: str) -> None:
            slot.node = node
            slot.set_up(slot)

        self.slots[slot] = None
        self.vacate(slot)
        slot.handle = slot.start(slot)
        self._submit(slot, RemoteWorker.locate, (), located)

    def call(
        self,
        slot: Slot[Kind],
        method: Callable[[Kind, *Arguments], Result],
        *arguments: *Arguments,
        then: Callable[[Result], object] | None = None,
    ) -> None:
        """`then` gets the result during a later `handle_answers`, unless the worker is lost first."""
        self._submit(slot, method, arguments, then)

    def ask(
        self, slot: Slot[Kind], method: Callable[[Kind, *Arguments], Result], *arguments: *Arguments
    ) -> Future[Result]:
        """Makes a call for another thread to wait on. It ends in `WorkerLost` if there will be no result."""
        answer: Future[Result] = Future()
        if slot.ready:
            self._submit(slot, method, arguments, answer.set_result, answer.set_exception)
        else:
            answer.set_exception(WorkerLost(f"{slot.name} is starting"))
        return answer

    def handle_answers(self) -> None:
        self.news.clear()
        while self._answers:
            slot, answer = self._answers.popleft()
            if (call := slot.calls.pop(answer, None)) is None:  # Its worker has been replaced since.
                continue
            self._heard(slot, counts=slot.ready and not answer.exception())
            if error := answer.exception():
                if call.otherwise:
                    call.otherwise(WorkerLost(f"{slot.name} was lost"))
                self.replace(slot, self._cluster.explain(error))
            else:
                call.then()

    def replace_silent(self, grace: float) -> None:
        """Replaces the workers that are overdue. `grace` is how many seconds a healthy call may take."""
        now = self._cluster.now()
        for slot in self.slots:
            if not (slot.node and slot.calls) or any(answer.done() for answer in slot.calls):
                continue
            patience = slot.patience
            if now - max(slot.last_heard + grace, slot.pulse_read_at) > patience.timeout / LOOKS_PER_TIMEOUT:
                self._read_pulse(slot)
            allowed = patience.seconds if slot.ready else max(patience.seconds, SETUP_SECONDS)
            if now - slot.last_heard > allowed + grace:
                remedy = f"raise {patience.setting} if it is only slow"
                self.replace(slot, Failure(f"was silent for {allowed:.0f} s ({remedy})"))

    def _read_pulse(self, slot: Slot[Kind]) -> None:
        assert slot.handle is not None
        earlier, slot.pulse = slot.pulse, self._cluster.pulse(slot.handle)
        slot.pulse_read_at = self._cluster.now()
        if slot.pulse not in (None, earlier):
            self._heard(slot, counts=slot.ready or earlier is not None)

    def _heard(self, slot: Slot[Kind], counts: bool) -> None:
        """`counts` is whether the silence that has ended was work, and not a start or a death."""
        now = self._cluster.now()
        if counts:
            slot.patience.heard_after(now - slot.last_heard)
        slot.last_heard = now

    def vacate(self, slot: Slot[Kind]) -> None:
        if slot.handle is not None:
            self._cluster.stop(slot.handle)
        calls, slot.calls = slot.calls, {}
        slot.handle, slot.ready, slot.node, slot.pulse = None, False, None, None
        for call in calls.values():
            if call.otherwise:
                call.otherwise(WorkerLost(f"{slot.name} was lost"))

    def close(self) -> None:
        for slot in self.slots:
            self.vacate(slot)

    def _submit(
        self,
        slot: Slot[Kind],
        method: Callable[..., Result],
        arguments: tuple[object, ...],
        then: Callable[[Result], object] | None,
        otherwise: Callable[[Exception], object] | None = None,
    ) -> None:
        def arrived(answer: Answer) -> None:
            self._answers.append((slot, answer))
            self.news.set()

        assert slot.handle is not None
        if not slot.calls:
            slot.last_heard = self._cluster.now()
        answer = self._cluster.submit(slot.handle, method, *arguments)
        slot.calls[answer] = Call(lambda: then(answer.result()) if then else None, otherwise)
        answer.add_done_callback(arrived)

    def replace(self, slot: Slot[Kind], failure: Failure) -> None:
        if failure.fatal:
            raise failure.fatal
        self.vacate(slot)
        lost = slot.on_lost(slot)
        if reason := self._reason_to_give_up(slot):
            if not slot.set_aside(slot):
                raise RunError(f"{slot.name} {reason}. The last time, it {failure.summary}{failure.details}")
            text = (
                f"{slot.name} {reason}, so the run goes on without it. The last time, it {failure.summary}."
            )
            self._reports.append(Notice(text, warning=slot.name))
            return
        slot.generation += 1
        loss = f" {lost:,} transitions were lost with it." if lost else ""
        self._reports.append(
            Notice(f"Replacing {slot.name}, which {failure.summary}.{loss}", slot.kind, lost)
        )
        self.start(slot)

    def _reason_to_give_up(self, slot: Slot[Kind]) -> str | None:
        """Counts a failure, and returns the reason not to replace the worker again, if there is one."""
        now = self._cluster.now()
        slot.failures_in_a_row += 1
        slot.restarts.append(now)
        while slot.restarts[0] < now - RESTART_WINDOW_SECONDS:
            slot.restarts.popleft()
        if slot.failures_in_a_row >= MAX_FAILURES_IN_A_ROW:
            return f"failed {slot.failures_in_a_row} times in a row"
        if len(slot.restarts) > self._max_restarts:
            return f"needs more than runtime.max_restarts={self._max_restarts} restarts in an hour"
        return None
