"""The scheduler, which decides who may work while the data goes straight from worker to worker."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from paceline.buffers.layout import ShardSettings
from paceline.buffers.limiter import RateLimiter
from paceline.core.data import State, Weights
from paceline.core.reports import (
    Collected,
    Evaluated,
    Notice,
    Played,
    Playing,
    RuntimeStatus,
    ShardLost,
    Starts,
    Trained,
    WorkerReport,
    WorkerStatus,
)
from paceline.platform.runtimes.base import Arguments, Result
from paceline.platform.runtimes.scheduling.actor_pool import ActorPool
from paceline.platform.runtimes.scheduling.contracts import (
    Cluster,
    Handle,
    Kind,
    Publication,
    RemoteEvaluator,
    RemoteLearner,
    Stores,
)
from paceline.platform.runtimes.scheduling.credit import CreditPolicy
from paceline.platform.runtimes.scheduling.learner_pool import LearnerPool
from paceline.platform.runtimes.scheduling.patience import Patience
from paceline.platform.runtimes.scheduling.server_pool import ServerPool
from paceline.platform.runtimes.scheduling.settings import SchedulerSettings
from paceline.platform.runtimes.scheduling.supervisor import Slot, Supervisor
from paceline.platform.runtimes.shard import Shard, ShardStatus

CHECK_SECONDS = 1.0
LEARNER_CALLS = 2  # One call runs and one is queued, so the learner never waits for the driver.
SLOW_CALL_SECONDS = 2.0  # Queueing behind a call this slow gains nothing, and would delay a backup or a stop.


class Scheduler:
    """Hands out work to the actors, the learner and the evaluator, and never blocks.

    Its owner calls `step` whenever `supervisor.news` is set, and at least a few times a second.
    """

    def __init__(
        self, settings: SchedulerSettings, limiter: RateLimiter, cluster: Cluster, reports: list[WorkerReport]
    ) -> None:
        """What the workers report is appended to `reports`, for the owner to take."""
        self.supervisor = Supervisor(cluster, settings.max_restarts, reports)
        self.env_steps = 0
        self.step_limit = 0.0
        self.halted = False
        """While true, no rollout or update is begun."""
        self.evaluation: tuple[Weights | None, Starts] | None = None
        self._settings, self._limiter, self._cluster, self._reports = settings, limiter, cluster, reports
        self._credit = CreditPolicy(
            settings.actors, limiter.groups_for(settings.chunk_steps), settings.max_chunks_per_grant
        )
        self._servers = ServerPool(
            settings,
            cluster,
            self.supervisor,
            lambda new: self._actors.offer(new),
            self.worker_ready,
            reports,
        )
        self._actors: ActorPool = ActorPool(
            settings,
            cluster,
            self.supervisor,
            limiter,
            self._credit,
            self._delivered,
            self.worker_ready,
            self._servers.address_for,
            reports,
        )
        self.learners = LearnerPool(settings, cluster, self.supervisor, self, reports)
        patience = Patience(settings.timeout, "runtime.timeout", measured=True)
        self.shards = [
            Slot("shard", patience, self._start_shard, self._set_up_shard, self._shard_lost, index)
            for index in range(0 if settings.collectors else settings.shards)
        ]
        self.holders: list[Slot[Any]] = [*self.shards] or self.learners.slots[: settings.shards]
        """The workers that hold replay: the shards, or else the learners that collect it."""
        self._evaluator = Slot(
            "evaluator",
            Patience(settings.actor_timeout, "actors.timeout"),
            lambda _: cluster.start_evaluator(),
            self._set_up_evaluator,
            lambda _: 0,
            only=True,
        )
        self._shard_settings: dict[int, ShardSettings] = {}
        self._shard_statuses = [ShardStatus()] * settings.shards
        self._groups_asked, self._learner_calls, self._updates = 0, 1, 0
        self._starved = False
        self._last_step = self._last_check = cluster.now()

    def start(self, learner_state: State | None, env_steps: int) -> None:
        self.learners.first_state, self.env_steps = learner_state, env_steps
        self.learners.start()
        for shard in self.shards:
            self.supervisor.start(shard)

    def step(self) -> None:
        """Handles the answers that have arrived, and hands out the work that they allow."""
        now, actors = self._cluster.now(), self._actors
        if not self.learners.ready:
            self._credit.learner_absent(now - self._last_step)
        self._last_step = now
        self._update_steps_wanted()
        self.supervisor.handle_answers()
        if now - self._last_check >= CHECK_SECONDS:
            self._last_check = now
            self._check_workers()
        if self.halted:
            return
        if self.learners.placed or not self._cluster.learner_needs_gpu:
            self._servers.start()
            actors.start()
        self.learners.back_up_if_due()
        self._schedule_learner()
        # Actors that must not lag would waste a rollout that they began before the servers had loaded.
        if not (self._settings.actors_pause and self._servers.loading):
            actors.grant_to_idle()

    @property
    def settled(self) -> bool:
        return not (self._actors.credit_held or self._groups_asked or self._limiter.has_backlog)

    def evaluate(self, weights: Weights | None, starts: Starts) -> None:
        self.evaluation = weights, starts
        if self._evaluator not in self.supervisor.slots:
            self.supervisor.start(self._evaluator)
        elif self._evaluator.ready:
            self._begin_evaluation()

    def ask_shard(
        self, index: int, method: Callable[[Shard, *Arguments], Result], *arguments: *Arguments
    ) -> Future[Result]:
        if self.shards:
            return self.supervisor.ask(self.shards[index], method, *arguments)
        return self.supervisor.ask(self.holders[index], RemoteLearner.ask_shard, method, arguments)

    def status(self, wall_clock: float) -> RuntimeStatus:
        offset, collecting = (
            wall_clock - self._cluster.now(),
            self.learners.slots[: self._settings.collectors],
        )
        named = {slot.name.removeprefix("the "): slot for slot in self.supervisor.slots}
        workers = [
            WorkerStatus(name, s.node, s.generation, s.last_heard + offset if s.node else None)
            for name, s in (named | {f"actor {slot.index}": slot for slot in collecting}).items()
        ]
        running = self._actors.running + sum(slot.ready for slot in collecting)
        short_of_memory = any(status.short_of_memory for status in self._shard_statuses)
        return RuntimeStatus(running, self._stored, workers, short_of_memory)

    def _update_steps_wanted(self) -> None:
        self._actors.steps_wanted = 0 if self.halted else self.step_limit - self.env_steps
        self._actors.env_steps = self.env_steps

    def _delivered(self, report: Collected) -> None:
        self.env_steps += report.steps
        self._update_steps_wanted()
        self._limiter.inserted(report.inserted)
        if report.stored:
            self._shard_grew(*report.stored)
        self._reports.append(report)

    def _check_workers(self) -> None:
        """Calls the workers that have no call under way, because a death shows only in a call's answer."""
        for shard in self.shards:
            if shard.ready and not shard.calls:
                self.supervisor.call(shard, Shard.status, then=partial(self._shard_measured, shard))
        self.learners.check()
        self._servers.check()
        if not self.learners.placed and self._cluster.learner_overdue():
            self._make_room_for_learner()
        if self._settings.actors and not self._actors.ever_ran:
            self._cluster.check_actors_fit()
        self.supervisor.replace_silent(grace=self._credit.call_seconds)

    def worker_ready(self, slot: Slot[Kind]) -> None:
        slot.ready = True
        if slot.generation or self._cluster.has_many_nodes:
            self._reports.append(Notice(f"Started {slot.name} on {slot.node}."))

    def _connect(self) -> None:
        """Tells the actors where to deliver, and the learner where to sample."""
        shards = [shard.handle if shard.ready else None for shard in self.shards]
        stores: Stores = [*shards] or [self.learners.slots[0].handle if self.learners.ready else None]
        self._actors.deliver_to(stores)
        if self.learners.ready:
            self.learners.connect(shards)

    # The learners

    def learners_ready(self, publication: Publication) -> None:
        self._servers.offer(publication)
        self._reports.append(Trained(publication.version))
        self._connect()

    def learners_lost(self) -> None:
        for _group in range(self._groups_asked):
            self._limiter.settle(0)
        self._groups_asked = 0
        self._servers.offer(None)
        if not self.holders:  # The only store was in a learner's process.
            self._limiter.refill(0)
            self._connect()

    def learner_died(self, slot: Slot[RemoteLearner]) -> int:
        return self._shard_lost(slot) if slot in self.holders else 0

    def _make_room_for_learner(self) -> None:
        """Gives up what another job may be waiting for, while it holds a GPU that this one needs."""
        gave_up = self._cluster.gives_up_on_gpu(mid_run=any(slot.generation for slot in self.learners.slots))
        self._servers.stop()
        if not gave_up:
            self._actors.stop()
        if gave_up or any(slot.node for slot in self.learners.slots):
            self.learners.start()

    def _schedule_learner(self) -> None:
        limiter, steps_per_call = self._limiter, self._settings.collectors * self._settings.chunk_steps
        while self.learners.ready and self._groups_asked < self._learner_calls:
            has_steps_left = self._actors.steps_wanted > self._groups_asked * steps_per_call
            if not ((limiter.may_train or steps_per_call) and (has_steps_left or limiter.has_backlog)):
                return
            limiter.reserve()
            self._groups_asked += 1
            self.learners.train(self._size_next_group(), then=self._trained)

    def _size_next_group(self) -> int:
        group, left = self._settings.group_size, self._limiter.samples_left(max(0, self._actors.steps_wanted))
        multiple = group.multiple(self._credit.group_seconds, self._updates, self._stored, left)
        self._limiter.group, self._credit.groups_per_call = multiple * group.samples, multiple
        return multiple

    def _trained(self, report: Trained, publication: Publication | None) -> None:
        for collected in report.collected:
            self._delivered(collected)
        self._limiter.settle(report.consumed)
        self._groups_asked -= 1
        self._starved = not report.updates and self._limiter.room() <= 0
        if publication:
            self._servers.offer(publication)
        self._credit.learner_answered(
            report.busy_seconds, report.consumed / self._settings.group_size.samples
        )
        self._updates = report.version
        if report.updates:
            self._learner_calls = LEARNER_CALLS if report.busy_seconds < SLOW_CALL_SECONDS else 1
        self._reports.append(report)

    # The shards

    @property
    def _stored(self) -> int:
        return sum(status.size for status in self._shard_statuses)

    def _start_shard(self, slot: Slot[Shard]) -> Handle[Shard]:
        handle, self._shard_settings[slot.index] = self._cluster.start_shard(slot.index, slot.generation)
        return handle

    def _set_up_shard(self, slot: Slot[Shard]) -> None:
        def ready(_: None) -> None:
            self.worker_ready(slot)
            self._connect()

        self.supervisor.call(slot, Shard.setup, self._shard_settings[slot.index], then=ready)

    def _shard_grew(self, index: int, size: int) -> None:
        """Records a shard's size with every chunk, because a dead shard cannot say how much it held.

        The reports may arrive in any order.
        """
        if self.holders[index].ready and size > self._shard_statuses[index].size:
            self._shard_statuses[index] = self._shard_statuses[index]._replace(size=size)

    def _shard_measured(self, slot: Slot[Shard], status: ShardStatus) -> None:
        self._shard_statuses[slot.index] = status
        slot.failures_in_a_row = 0
        # The transitions that the pending updates were meant for were lost with their shard.
        if self._starved and not self._stored:
            self._limiter.refill(0)

    def _shard_lost(self, slot: Slot[Kind]) -> int:
        lost, self._shard_statuses[slot.index] = self._shard_statuses[slot.index].size, ShardStatus()
        self._limiter.refill(self._stored)
        self._connect()
        self._reports.append(ShardLost(slot.index, lost))
        return lost

    # The evaluator

    def _set_up_evaluator(self, slot: Slot[RemoteEvaluator]) -> None:
        def ready(_: None) -> None:
            slot.ready = True
            if self.evaluation:
                self._begin_evaluation()

        self.supervisor.call(slot, RemoteEvaluator.setup, self._cluster.evaluation_factory, then=ready)

    def _begin_evaluation(self) -> None:
        assert self.evaluation
        then = partial(self._played, self.evaluation)
        self.supervisor.call(self._evaluator, RemoteEvaluator.begin, *self.evaluation, then=then)

    def _played(self, evaluation: tuple[Weights | None, Starts], played: Played | Playing) -> None:
        if evaluation is not self.evaluation:  # A newer evaluation has replaced this one.
            return
        if isinstance(played, Playing):
            self._reports.append(played)
            self.supervisor.call(
                self._evaluator, RemoteEvaluator.play, then=partial(self._played, evaluation)
            )
            return
        self._evaluator.failures_in_a_row, self.evaluation = 0, None
        self._evaluator.patience.measured = True
        self._reports.append(Evaluated(evaluation[0], *played))
