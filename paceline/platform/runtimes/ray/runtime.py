"""The Ray runtime's scheduler. The driver says who may work; data goes straight from worker to worker."""

import time
from functools import partial
from typing import Any

from paceline.core.data import State, Weights
from paceline.core.reports import Collected, Episode, Evaluated, Notice, Report, Trained
from paceline.platform.plan import MAX_EVALUATION_ENVS, Plan
from paceline.platform.runtimes.base import Gauges
from paceline.platform.runtimes.ray.placement import Placement
from paceline.platform.runtimes.ray.supervisor import Slot, Supervisor

POLL_SECONDS = 0.1
CHECK_SECONDS = 1.0
LEARNER_CALLS = 2  # one running and one queued, so that the learner never waits for the driver


class RayRuntime:
    def __init__(self, plan: Plan) -> None:
        config = plan.config
        self._plan = plan
        self.limiter = plan.make_limiter()
        self._reports: list[Report] = []
        self._supervisor = Supervisor(config.runtime.max_restarts, self._reports)
        self._placement = place = Placement(plan, self._reports)

        self._env_steps = self._groups_reserved = 0
        self._learner_state: State | None = None
        self._published: tuple[int, list[Any]] = (0, [])
        self._collecting: set[Slot] = set()
        self._mid_chunk: set[Slot] = set()
        self._actor_versions: dict[Slot, int] = {}
        self._shard_sizes = [0] * plan.shards
        self._next_check = 0.0
        self._starved = False
        self._evaluation: tuple[Weights, int] | None = None

        self._learner = Slot(
            "learner",
            timeout=config.runtime.timeout,
            spawn=lambda _: place.learner(),
            setup_arguments=lambda _: (plan, self._learner_state, self._env_steps),
            on_ready=self._learner_ready,
            on_lost=self._learner_lost,
        )
        self._shards = [
            Slot(
                "shard",
                index=index,
                timeout=config.runtime.timeout,
                spawn=lambda slot: place.shard(slot.index),
                setup_arguments=lambda slot: plan.shard_arguments(slot.index, slot.generation),
                on_ready=self._shard_ready,
                on_lost=self._shard_lost,
            )
            for index in range(plan.shards)
        ]
        self._actors = [
            Slot(
                "actor",
                index=index,
                timeout=config.actors.timeout,
                spawn=lambda _: place.actor(),
                setup_arguments=lambda slot: (plan, slot.index, slot.generation),
                on_ready=self._actor_ready,
                on_lost=self._actor_lost,
            )
            for index in range(config.actors.count)
        ]
        self._evaluator = Slot(
            "evaluator",
            timeout=MAX_EVALUATION_ENVS * config.actors.timeout,
            spawn=lambda _: place.evaluator(),
            setup_arguments=lambda _: (plan,),
            on_ready=self._evaluator_ready,
            on_lost=lambda _: 0,
        )

    def start(self, state: State | None, env_steps: int) -> None:
        self._learner_state, self._env_steps = state and state["learner"], env_steps
        for slot in [self._learner, *self._shards]:
            self._supervisor.start(slot)
        self._start_actors()
        while not all(shard.ready for shard in self._shards):
            self._supervisor.poll(POLL_SECONDS)

    def advance(self, env_steps: int, steps_wanted: float) -> list[Report]:
        self._env_steps = env_steps
        self._start_actors()
        if self._learner.node is None and self._placement.learner_overdue():
            self._make_room_for_learner()
        if not self._actor_versions:
            self._placement.check_actors_fit()
        self._schedule_learner(steps_wanted)
        self._schedule_actors(steps_wanted)
        self._check_idle_workers()
        self._supervisor.poll(POLL_SECONDS)
        reports = self._reports.copy()
        self._reports.clear()
        return reports

    @property
    def settled(self) -> bool:
        return not (self._collecting or self._groups_reserved or self.limiter.in_debt)

    @property
    def evaluating(self) -> bool:
        return self._evaluation is not None

    def evaluate(self, weights: Weights, seed: int) -> None:
        self._evaluation = weights, seed
        self._start_evaluator()
        if self._evaluator.ready:
            self._begin_evaluation()

    def weights(self) -> Weights:
        return self._supervisor.ask(self._learner, "weights", self._env_steps)

    def state(self) -> State:
        self._learner_state = self._supervisor.ask(self._learner, "state")
        return {"learner": self._learner_state}

    def ask_shard(self, index: int, method: str, *arguments: Any) -> Any:
        return self._supervisor.ask(self._shards[index], "ask", method, *arguments)

    def gauges(self) -> Gauges:
        return Gauges(
            sum(actor.ready for actor in self._actors), sum(self._shard_sizes), self._supervisor.statuses()
        )

    def close(self) -> None:
        self._supervisor.close()

    # Rollout actors

    def _start_actors(self) -> None:
        if self._actors[0].handle is None and (self._learner.node or not self._placement.wants_gpu):
            for actor in self._actors:
                self._supervisor.start(actor)

    def _schedule_actors(self, steps_wanted: float) -> None:
        version, weights = self._published
        if not (self.limiter.may_collect and weights and any(self._buffers())):
            return
        steps_wanted = min(steps_wanted, self.limiter.room)
        # A chunk that is begun keeps its place. Then the longest idle, so that a tight limit favours no one.
        idle = set(self._actors) - self._collecting
        for actor in sorted(idle, key=lambda actor: (actor not in self._mid_chunk, actor.heard)):
            if actor.ready and len(self._collecting) * self._plan.chunk_steps < steps_wanted:
                self._collecting.add(actor)
                news = weights if self._actor_versions.get(actor) != version else []
                self._supervisor.call(actor, "collect", version, news, then=partial(self._collected, actor))

    def _collected(self, actor: Slot, report: Collected) -> None:
        self._collecting.remove(actor)
        self._actor_versions[actor] = report.version
        self.limiter.inserted(report.inserted)
        if report.stored:
            self._shard_grew(*report.stored)
        if report.steps:
            actor.failures_in_a_row = 0
        if report.steps or report.version < 0:
            self._mid_chunk.discard(actor)
        else:
            self._mid_chunk.add(actor)
        self._reports.append(report)

    def _actor_ready(self, actor: Slot, _: None) -> None:
        self._announce(actor)
        self._supervisor.call(actor, "connect", self._buffers())

    def _actor_lost(self, actor: Slot) -> int:
        self._collecting.discard(actor)
        self._mid_chunk.discard(actor)
        self._actor_versions[actor] = -1
        return 0

    # The learner

    def _make_room_for_learner(self) -> None:
        if self._placement.gives_up_on_gpu(mid_run=self._learner.generation > 0):
            self._supervisor.start(self._learner)
            return
        # The GPU is another job's, which may be waiting for these actors' CPUs.
        for actor in self._actors:
            if actor.handle is not None:
                self._supervisor.vacate(actor)
                actor.generation += 1
                self._actor_lost(actor)

    def _schedule_learner(self, steps_wanted: float) -> None:
        while self._learner.ready and self._groups_reserved < LEARNER_CALLS and self.limiter.may_train:
            if steps_wanted <= 0 and not self.limiter.in_debt:
                return
            self.limiter.reserve()
            self._groups_reserved += 1
            self._supervisor.call(self._learner, "train", self._env_steps, then=self._trained)

    def _trained(self, result: tuple[Trained, list[Any]]) -> None:
        report, weights = result
        # The queue is emptied by whichever call comes first, so each of its calls counts in full.
        batches = report.updates if self._shards else self._plan.group_batches
        self.limiter.settle(batches * self._plan.config.algo.batch_size)
        self._groups_reserved -= 1
        self._starved = not report.updates and self.limiter.in_debt and not self.limiter.may_collect
        if weights:
            self._published = report.version, weights
        if report.updates:
            self._learner.failures_in_a_row = 0
            self._start_evaluator()  # only now, so that it does not delay the first update
        self._reports.append(report)

    def _learner_ready(self, learner: Slot, published: tuple[int, list[Any]]) -> None:
        self._announce(learner)
        self._published = published
        self._reports.append(Trained(published[0]))
        self._connect()

    def _learner_lost(self, _: Slot) -> int:
        for _group in range(self._groups_reserved):
            self.limiter.settle(0)
        self._groups_reserved, self._published = 0, (0, [])
        if not self._shards:
            self.limiter.refill(0)
        return 0

    # Shards

    def _buffers(self) -> list[Any]:
        """Where actors deliver, with None for a worker that is down."""
        return [slot.handle if slot.ready else None for slot in self._shards or [self._learner]]

    def _connect(self) -> None:
        for slot in [self._learner, *self._actors] if self._shards else self._actors:
            if slot.ready:
                self._supervisor.call(slot, "connect", self._buffers())

    def _check_idle_workers(self) -> None:
        """A death shows only in the answer to a call, and a worker that gets no data gets no calls."""
        if time.monotonic() >= self._next_check:
            self._next_check = time.monotonic() + CHECK_SECONDS
            for shard in self._shards:
                if shard.ready and not shard.calls:
                    self._supervisor.call(shard, "size", then=partial(self._shard_measured, shard))
            if self._learner.ready and not self._learner.calls:
                self._supervisor.call(self._learner, "locate")

    def _shard_grew(self, index: int, size: int) -> None:
        """A dead shard cannot say what it held, so its size is noted with every chunk."""
        if self._shards[index].ready:
            self._shard_sizes[index] = max(self._shard_sizes[index], size)  # actors report in any order

    def _shard_measured(self, shard: Slot, size: int) -> None:
        self._shard_sizes[shard.index] = size
        shard.failures_in_a_row = 0
        if self._starved and not any(self._shard_sizes):  # what it is owed for died with a shard
            self.limiter.refill(0)

    def _shard_ready(self, shard: Slot, _: None) -> None:
        self._announce(shard)
        self._connect()

    def _shard_lost(self, shard: Slot) -> int:
        lost, self._shard_sizes[shard.index] = self._shard_sizes[shard.index], 0
        self.limiter.refill(sum(self._shard_sizes))
        self._connect()
        return lost

    # The evaluator

    def _start_evaluator(self) -> None:
        if self._evaluator.handle is None and self._plan.config.eval.every:
            self._supervisor.start(self._evaluator)

    def _evaluator_ready(self, _: Slot, __: None) -> None:
        if self._evaluation:
            self._begin_evaluation()

    def _begin_evaluation(self) -> None:
        assert self._evaluation
        then = partial(self._played, self._evaluation)
        self._supervisor.call(self._evaluator, "begin", *self._evaluation, then=then)

    def _played(self, evaluation: tuple[Weights, int], episodes: list[Episode] | None) -> None:
        if evaluation is not self._evaluation:  # a newer one has taken its place
            return
        if episodes is None:
            self._supervisor.call(self._evaluator, "play", then=partial(self._played, evaluation))
            return
        self._evaluator.failures_in_a_row, self._evaluation = 0, None
        self._reports.append(Evaluated(evaluation[0], episodes))

    def _announce(self, slot: Slot) -> None:
        if slot.generation or self._placement.is_cluster:
            self._reports.append(Notice(f"Started {slot.name} on {slot.node}."))
