"""The scheduler's record of the learners, which work as one and join up anew whenever one is lost."""

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Protocol

from paceline.core.data import State, Weights
from paceline.core.errors import RunError
from paceline.core.reports import Notice, Trained, WorkerReport
from paceline.platform.runtimes.base import Arguments, Result, WorkerLost
from paceline.platform.runtimes.scheduling.backups import Backups
from paceline.platform.runtimes.scheduling.contracts import (
    Broken,
    Cluster,
    Failure,
    Handle,
    Membership,
    Publication,
    RemoteLearner,
)
from paceline.platform.runtimes.scheduling.patience import Patience
from paceline.platform.runtimes.scheduling.settings import SchedulerSettings
from paceline.platform.runtimes.scheduling.supervisor import MAX_FAILURES_IN_A_ROW, Slot, Supervisor
from paceline.platform.runtimes.shard import Shard

# A learner that waits for a dead one is usually freed at once. NCCL and a lost node can hold it for minutes.
LEAVING_SECONDS = 8.0


class LearnerEvents(Protocol):
    """What the learners' owner is told, and what it tells them."""

    env_steps: int

    def worker_ready(self, slot: Slot[RemoteLearner]) -> None: ...

    def learners_ready(self, publication: Publication) -> None: ...

    def learners_lost(self) -> None:
        """No call to `train` that is under way will be answered."""

    def learner_died(self, slot: Slot[RemoteLearner]) -> int:
        """Returns how many transitions were lost with it."""


class LearnerPool:
    """Presents one or several learners to the scheduler as a single one.

    When one of several is lost, the others leave their process group, and one of them hands over its state.
    Once all are present again, they form a new group from that state.
    """

    def __init__(
        self,
        settings: SchedulerSettings,
        cluster: Cluster,
        supervisor: Supervisor,
        owner: LearnerEvents,
        reports: list[WorkerReport],
    ) -> None:
        self.ready = False
        self.first_state: State | None = None
        """The state that the learners start from until there is a backup."""
        self.reward_weights: Sequence[float] = ()
        """These go with every call, so that all learners and any replacement use the same."""
        self.backups = Backups()
        self._patience, only = Patience(settings.timeout, "runtime.timeout"), settings.learners == 1
        self.slots = [
            Slot("learner", self._patience, self._start, self._set_up, self._lost, i, only=only)
            for i in range(settings.learners)
        ]
        self._cluster, self._supervisor, self._owner, self._reports = cluster, supervisor, owner, reports
        self._attempt = self._breaks_in_a_row = 0
        self._present: set[Slot[RemoteLearner]] = set()
        self._leaving: dict[Slot[RemoteLearner], float] = {}
        """The learners that have been told to leave, and when each must have done so."""
        self._backing_up = False
        self._survivors: set[Slot[RemoteLearner]] = set()
        """The learners whose state is newer than the backup."""

    @property
    def placed(self) -> bool:
        return all(slot.node for slot in self.slots)

    def start(self) -> None:
        """Starts every learner, in place of any that is running."""
        for slot in self.slots:
            self._supervisor.start(slot)
        self._survivors.clear()
        self._disband()

    def check(self) -> None:
        """Calls the idle learners, as a death shows only in an answer, and replaces any that is stuck."""
        for slot in self.slots:
            if slot.ready and not slot.calls:
                self._supervisor.call(slot, RemoteLearner.check)
            elif slot in self._leaving and self._cluster.now() > self._leaving[slot]:
                self._supervisor.replace(slot, Failure("was stuck in an update that could not be finished"))

    def connect(self, shards: list[Handle[Shard] | None]) -> None:
        for slot in self.slots:
            self._supervisor.call(slot, RemoteLearner.connect, shards)

    def train(self, next_multiple: int, then: Callable[[Trained, Publication | None], None]) -> None:
        def trained(answers: list[tuple[Trained, Publication | None]]) -> None:
            report = _combine([report for report, _ in answers])
            if report.updates:
                self._breaks_in_a_row, self._patience.measured = 0, True
                self.backups.trained(report.version, self._cluster.now())
                for slot in self.slots:
                    slot.failures_in_a_row = 0
            then(report, answers[0][1])

        collect = self._collector(trained)
        for slot in self.slots:
            arguments = self._owner.env_steps, next_multiple, self.reward_weights
            self._call(slot, RemoteLearner.train, *arguments, then=partial(collect, slot))

    def back_up_if_due(self) -> None:
        if self.ready and not self._backing_up and self.backups.is_due(self._cluster.now()):
            self.snapshot()

    def snapshot(self) -> Future[tuple[State, Weights]]:
        """Asks for the learners' state, which becomes the backup. While they are down, it is the backup."""

        def keep(answer: Future[tuple[State, Weights]]) -> None:
            self._backing_up = False
            if not answer.exception():
                self.backups.keep(answer.result(), self._cluster.now())

        answer: Future[tuple[State, Weights]] = Future()
        if self.ready:
            self._backing_up = True
            self.backups.asked(self._cluster.now())
            answer = self._supervisor.ask(self.slots[0], RemoteLearner.snapshot, self._owner.env_steps)
            answer.add_done_callback(keep)
        elif self.backups.newest and not self._survivors:
            answer.set_result(self.backups.newest)
        else:
            answer.set_exception(WorkerLost("the learner is starting"))
        return answer

    def adopt(self, state: State, env_steps: int) -> list[Future[Publication]]:
        """Has every learner go on from `state` after the calls under way, and then backs that up."""

        def publish(answer: Future[Publication]) -> None:
            if self.ready and not answer.exception():
                self._owner.learners_ready(answer.result())

        if not self.ready:
            raise WorkerLost("the learner is starting")
        answers = [self._supervisor.ask(slot, RemoteLearner.adopt, state, env_steps) for slot in self.slots]
        answers[0].add_done_callback(publish)
        self.snapshot()
        return answers

    @property
    def _state(self) -> State | None:
        return self.backups.newest[0] if self.backups.newest else self.first_state

    def _call(
        self,
        slot: Slot[RemoteLearner],
        method: Callable[[RemoteLearner, *Arguments], Result],
        *arguments: *Arguments,
        then: Callable[[Result], object],
    ) -> None:
        """Makes a call whose answer is ignored if any learner has been lost in the meantime."""
        attempt = self._attempt
        self._supervisor.call(slot, method, *arguments, then=lambda r: attempt == self._attempt and then(r))

    def _collector(
        self, then: Callable[[list[Result]], None]
    ) -> Callable[[Slot[RemoteLearner], Result | Broken], None]:
        """Returns a function that takes each learner's answer, and passes them on when it has them all."""
        answers: dict[int, Result] = {}

        def collect(slot: Slot[RemoteLearner], answer: Result | Broken) -> None:
            if isinstance(answer, Broken):
                return self._broke(answer)
            answers[slot.index] = answer
            if len(answers) == len(self.slots):
                then([answers[index] for index in sorted(answers)])

        return collect

    def _start(self, slot: Slot[RemoteLearner]) -> Handle[RemoteLearner]:
        return self._cluster.start_learner(slot.index)

    def _set_up(self, slot: Slot[RemoteLearner]) -> None:
        def ready(answer: tuple[Notice, Publication]) -> None:
            self._owner.worker_ready(slot)
            if slot.index == 0:
                self._reports.append(answer[0])
            if slot.only:
                self._formed([answer[1]])
            else:
                self._note_present(slot)

        factory, state = self._cluster.learner_factory, self._state if slot.only else None
        arguments = factory, state, self._owner.env_steps, slot.index, slot.generation
        self._supervisor.call(slot, RemoteLearner.setup, *arguments, then=ready)

    def _lost(self, slot: Slot[RemoteLearner]) -> int:
        self._survivors.discard(slot)
        self._disband()
        if not self._survivors and self.backups.newest and (loss := self.backups.fall_back()):
            self._reports += [loss, Trained(self.backups.newest[1].version)]
        return self._owner.learner_died(slot)

    def _broke(self, answer: Broken) -> None:
        self._breaks_in_a_row += 1
        if self._breaks_in_a_row > MAX_FAILURES_IN_A_ROW:
            raise RunError(
                f"The learners cannot reach each other: {answer.reason}. Open their nodes' ports to each "
                "other, name the network interface in GLOO_SOCKET_IFNAME and NCCL_SOCKET_IFNAME, "
                "or set learner.count=1."
            )
        self._disband()

    def _disband(self) -> None:
        self._attempt += 1
        running = [slot for slot in self.slots if slot.ready]
        if self.ready:
            self.ready, self._survivors = False, set(running)
            self._owner.learners_lost()
        self._present.clear()
        deadline = self._cluster.now() + LEAVING_SECONDS
        self._leaving = {slot: self._leaving.get(slot, deadline) for slot in running}
        for slot in running:
            self._call(slot, RemoteLearner.leave, then=partial(self._left, slot))

    def _left(self, slot: Slot[RemoteLearner], _: None) -> None:
        def handed_over(snapshot: tuple[State, Weights]) -> None:
            self.backups.keep(snapshot, self._cluster.now())
            self._survivors.clear()
            self._note_present(slot)

        del self._leaving[slot]
        if slot is min(self._survivors, key=lambda survivor: survivor.index, default=None):
            self._call(slot, RemoteLearner.snapshot, self._owner.env_steps, then=handed_over)
        else:
            self._note_present(slot)

    def _note_present(self, slot: Slot[RemoteLearner]) -> None:
        self._present.add(slot)
        if len(self._present) == len(self.slots):
            self._call(self.slots[0], RemoteLearner.open_store, then=self._join)

    def _join(self, store: tuple[str, int]) -> None:
        collect, on_node = self._collector(self._formed), Counter(slot.node for slot in self.slots)
        for slot in self.slots:
            # The others give up on a frozen learner before they would be taken for frozen themselves.
            membership = Membership(store, slot.index, on_node[slot.node], self._patience.timeout / 2)
            arguments = membership, self._state, self._owner.env_steps
            self._call(slot, RemoteLearner.join, *arguments, then=partial(collect, slot))

    def _formed(self, publications: list[Publication]) -> None:
        self.ready = True
        if len(self.slots) > 1:
            version = publications[0].version
            self._reports.append(
                Notice(f"The {len(self.slots)} learners train together from update {version:,}.")
            )
        self._owner.learners_ready(publications[0])


def _combine(reports: list[Trained]) -> Trained:
    """Returns the first learner's report, with the metrics, the warnings and the steps of all."""
    names = dict.fromkeys(name for report in reports for name in report.metrics)
    return replace(
        reports[0],
        metrics={name: fmean(r.metrics[name] for r in reports if name in r.metrics) for name in names},
        warnings={topic: text for report in reports for topic, text in report.warnings.items()},
        collected=[collected for report in reports for collected in report.collected],
    )
