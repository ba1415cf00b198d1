"""The scheduler's record of the policy servers, which get new weights before any actor hears of them."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from paceline.core.reports import Notice, Served, WorkerReport
from paceline.platform.runtimes.scheduling.contracts import Cluster, Handle, Publication, RemoteServer
from paceline.platform.runtimes.scheduling.patience import Patience
from paceline.platform.runtimes.scheduling.settings import SchedulerSettings
from paceline.platform.runtimes.scheduling.supervisor import Slot, Supervisor

if TYPE_CHECKING:
    from paceline.actors.central.wire import ServerAddress


class ServerPool:
    """Has every policy server load the newest weights, and only then passes their version on to the actors.

    A chunk is therefore never labelled with a newer version than any that chose its actions. With no servers,
    versions pass straight through.
    """

    def __init__(
        self,
        settings: SchedulerSettings,
        cluster: Cluster,
        supervisor: Supervisor,
        on_loaded: Callable[[Publication | None], None],
        on_ready: Callable[[Slot[RemoteServer]], None],
        reports: list[WorkerReport],
    ) -> None:
        self._cluster, self._supervisor, self._reports = cluster, supervisor, reports
        self._on_loaded, self._on_ready = on_loaded, on_ready
        # A frozen server is replaced before the actors that wait for it are.
        patience = Patience(settings.actor_timeout / 2, "actors.timeout", measured=True)
        self._slots = [
            Slot(
                "policy server",
                patience,
                self._start,
                self._set_up,
                self._lost,
                i,
                only=settings.servers == 1,
            )
            for i in range(settings.servers)
        ]
        self._addresses: dict[Slot[RemoteServer], ServerAddress] = {}
        self._loaded: dict[Slot[RemoteServer], Publication] = {}
        self._newest: Publication | None = None
        self._round: Publication | None = None
        self._loading: set[Slot[RemoteServer]] = set()
        self._started = False

    @property
    def loading(self) -> bool:
        return bool(self._loading)

    def start(self) -> None:
        if not self._started:
            self._started = True
            for slot in self._slots:
                self._supervisor.start(slot)

    def stop(self) -> None:
        """Gives the servers' shares of GPUs back until the next `start`."""
        self._started = False
        for slot in self._slots:
            self._supervisor.vacate(slot)
            self._lost(slot)

    def offer(self, publication: Publication | None) -> None:
        """None means that the learner is down."""
        self._newest = publication
        if publication is None or not self._slots:
            self._on_loaded(publication)
        self._begin_round()

    def address_for(self, actor: int) -> "ServerAddress | None":
        """Returns an actor's own server, or a stand-in while that one is down."""
        if not self._loaded:
            return None
        own = self._slots[actor % len(self._slots)]
        return self._addresses[own if own in self._loaded else list(self._loaded)[actor % len(self._loaded)]]

    def check(self) -> None:
        for slot in self._slots:
            if slot.ready and len(slot.calls) < 2:
                self._supervisor.call(slot, RemoteServer.report, then=partial(self._reported, slot))

    def _reported(self, slot: Slot[RemoteServer], report: Served) -> None:
        if report.actions:
            slot.failures_in_a_row = 0
        self._reports.append(report)

    def _begin_round(self) -> None:
        if self._loading or self._newest is None:
            return
        self._round = self._newest
        self._loading = {slot for slot in self._addresses if self._loaded.get(slot) is not self._round}
        for slot in self._loading:
            self._supervisor.call(slot, RemoteServer.load, self._round, then=partial(self._answered, slot))

    def _answered(self, slot: Slot[RemoteServer], loaded: bool) -> None:
        assert self._round
        if loaded:
            self._loaded[slot] = self._round
        elif self._newest is self._round:  # The learner's replacement will publish new weights.
            self._newest = None
        self._done_loading(slot)

    def _done_loading(self, slot: Slot[RemoteServer]) -> None:
        self._loading.remove(slot)
        if not self._loading:
            if self._newest and all(loaded is self._round for loaded in self._loaded.values()):
                self._on_loaded(self._round)
            self._begin_round()

    def _start(self, _: Slot[RemoteServer]) -> Handle[RemoteServer]:
        return self._cluster.start_server()

    def _set_up(self, slot: Slot[RemoteServer]) -> None:
        def ready(answer: "tuple[Notice, ServerAddress]") -> None:
            device, self._addresses[slot] = answer
            self._on_ready(slot)
            if slot.index == 0:
                self._reports.append(device)
            self._begin_round()

        factory = self._cluster.server_factory
        self._supervisor.call(slot, RemoteServer.setup, factory, slot.index, slot.generation, then=ready)

    def _lost(self, slot: Slot[RemoteServer]) -> int:
        self._addresses.pop(slot, None)
        self._loaded.pop(slot, None)
        if slot in self._loading:
            self._done_loading(slot)
        return 0
