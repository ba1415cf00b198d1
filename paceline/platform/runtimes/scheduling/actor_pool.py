"""The scheduler's record of the rollout actors: which are idle, and what each has been granted and sent."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from paceline.buffers.limiter import RateLimiter
from paceline.core.reports import Collected, WorkerReport
from paceline.platform.runtimes.scheduling.contracts import (
    Cluster,
    Grant,
    GrantResult,
    Handle,
    Publication,
    RemoteActor,
    Shared,
    Stores,
)
from paceline.platform.runtimes.scheduling.credit import CreditPolicy, Pace
from paceline.platform.runtimes.scheduling.patience import Patience
from paceline.platform.runtimes.scheduling.settings import SchedulerSettings
from paceline.platform.runtimes.scheduling.supervisor import Slot, Supervisor

if TYPE_CHECKING:
    from paceline.actors.central.wire import ServerAddress


@dataclass
class ActorState:
    """What the driver knows of one running actor."""

    version: int | None = None
    stores: Shared[Stores] | None = None
    credit: int = 0
    """The number of chunks that the actor may deliver before it next answers."""


class ActorPool:
    """Grants chunks to the actors, longest idle first, so that a tight rate limit favours none of them."""

    def __init__(
        self,
        settings: SchedulerSettings,
        cluster: Cluster,
        supervisor: Supervisor,
        limiter: RateLimiter,
        credit: CreditPolicy,
        on_delivery: Callable[[Collected], None],
        on_ready: Callable[[Slot[RemoteActor]], None],
        server_for: "Callable[[int], ServerAddress | None]",
        reports: list[WorkerReport],
    ) -> None:
        self._server_for = server_for
        self.credit_held = 0
        """The number of chunks that are granted and not yet delivered, over all actors."""
        self.steps_wanted = 0.0
        """No chunk is begun once the chunks under way cover this many steps."""
        self.env_steps = 0
        self.ever_ran = False
        self._settings, self._cluster, self._supervisor = settings, cluster, supervisor
        self._limiter, self._credit, self._pace = limiter, credit, Pace(settings.actors)
        self._on_delivery, self._on_ready, self._reports = on_delivery, on_ready, reports
        self._publication: Publication | None = None
        self._stores: Shared[Stores] | None = None
        self._running: dict[Slot[RemoteActor], ActorState] = {}
        self._idle: deque[Slot[RemoteActor]] = deque()
        self._lacking_weights: list[Slot[RemoteActor]] = []
        self._started = False
        patience = Patience(settings.actor_timeout, "actors.timeout")
        self._slots = {
            Slot("actor", patience, self._start, self._set_up, self._lost, i, self._set_aside): None
            for i in range(settings.actors)
        }

    @property
    def running(self) -> int:
        return len(self._running)

    def start(self) -> None:
        if not self._started:
            self._started = True
            for slot in self._slots:
                self._supervisor.start(slot)

    def stop(self) -> None:
        """Gives the actors' CPUs back until the next `start`."""
        if self._started:
            self._started = False
            for slot in self._slots:
                self._supervisor.vacate(slot)
                slot.generation += 1
                self._lost(slot)

    def offer(self, publication: Publication | None) -> None:
        """Offers new weights. None means that the learner is down, so only actors with weights go on."""
        self._publication = publication
        if publication:
            self._idle.extend(self._lacking_weights)
            self._lacking_weights.clear()

    def deliver_to(self, stores: Stores) -> None:
        self._stores = self._cluster.share(stores) if any(store is not None for store in stores) else None

    def grant_to_idle(self) -> None:
        while self._idle and (chunks := self._chunks_to_grant()):
            slot = self._idle.popleft()
            if self._publication is None and self._running[slot].version is None:
                self._lacking_weights.append(slot)
            else:
                self._grant(slot, chunks)

    def _chunks_to_grant(self) -> int:
        if self._stores is None:
            return 0
        most = self._credit.chunks_per_grant(len(self._running) - len(self._idle))
        steps = min(self.steps_wanted, self._limiter.room(self._credit.slack(most)))
        return max(0, math.ceil(min(most, steps / self._settings.chunk_steps - self.credit_held)))

    def _grant(self, slot: Slot[RemoteActor], chunks: int, awaited: int = 0) -> None:
        """The `awaited` chunks are finished, but count as credit until their stores confirm them."""
        state, publication = self._running[slot], self._publication
        grant = Grant(
            chunks,
            self._credit.call_seconds,
            publication if publication and publication.version != state.version else None,
            self._stores if self._stores is not state.stores else None,
            self._pace.seconds if self._settings.actors_pause else math.inf,
            self._server_for(slot.index),
            self.env_steps,
        )
        state.stores, state.credit = self._stores, chunks + awaited
        self.credit_held += state.credit
        self._supervisor.call(
            slot, RemoteActor.collect, grant, then=partial(self._answered, slot, self._cluster.now())
        )

    def _answered(self, slot: Slot[RemoteActor], granted_at: float, result: GrantResult) -> None:
        state = self._running[slot]
        self.credit_held -= state.credit
        state.version, state.credit = result.version, 0
        self._credit.actor_answered(self._cluster.now() - granted_at, len(result.delivered))
        for report in result.delivered:
            slot.failures_in_a_row = 0
            slot.patience.measured |= bool(report.episodes)  # A reset may be far slower than a step.
            self._pace.add(report.rollout_seconds)
            self._on_delivery(report)
        if result.busy_seconds:
            self._reports.append(Collected(slot.index, result.version or 0, busy_seconds=result.busy_seconds))
        if result.mid_chunk or result.blocked:
            # A chunk that is begun is always finished. More are added only if no actor is waiting for them.
            more = 0 if self._idle or result.blocked else self._chunks_to_grant()
            self._grant(slot, max(result.mid_chunk, more), awaited=result.blocked)
        else:
            self._idle.append(slot)

    def _start(self, _: Slot[RemoteActor]) -> Handle[RemoteActor]:
        return self._cluster.start_actor()

    def _set_up(self, slot: Slot[RemoteActor]) -> None:
        def ready(_: None) -> None:
            self.ever_ran = True
            self._running[slot] = ActorState()
            self._idle.append(slot)
            self._on_ready(slot)

        self._supervisor.call(
            slot,
            RemoteActor.setup,
            self._cluster.actor_factory,
            slot.index,
            slot.generation,
            self.env_steps,
            then=ready,
        )

    def _lost(self, slot: Slot[RemoteActor]) -> int:
        if state := self._running.pop(slot, None):
            self.credit_held -= state.credit
            for waiting in (self._idle, self._lacking_weights):
                if slot in waiting:
                    waiting.remove(slot)
        return 0

    def _set_aside(self, slot: Slot[RemoteActor]) -> bool:
        del self._slots[slot]
        return bool(self._slots)
