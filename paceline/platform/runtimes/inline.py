"""The inline runtime, which calls every part in a fixed order so that a seeded CPU run is reproducible."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager

from paceline.actors.central.wire import ServerAddress
from paceline.buffers.dataset_feeds import load_priorities, saved_priorities
from paceline.buffers.feeds import Draws
from paceline.buffers.sharding import ShardedSampler
from paceline.core.data import State, Weights
from paceline.core.protocols import Collector, Store
from paceline.core.reports import (
    Collected,
    Evaluated,
    Notice,
    Playing,
    RuntimeStatus,
    Starts,
    Trained,
    WorkerReport,
    WorkerStatus,
)
from paceline.core.seeding import Seeds
from paceline.platform.data_paths.base import DataPath
from paceline.platform.planning import memory
from paceline.platform.planning.plan import Plan
from paceline.platform.runtimes.assembly import actor_factory, evaluation_factory, learner_factory
from paceline.platform.runtimes.base import Arguments, Result, WorkerLost
from paceline.platform.runtimes.called import CalledEvaluator
from paceline.platform.runtimes.evaluator import Evaluator, evaluator_for
from paceline.platform.runtimes.resources import keep_freed_memory, limit_threads
from paceline.platform.runtimes.saved_actor import SavableActor, UnsavedActor
from paceline.platform.runtimes.shard import Shard

SLICE_SECONDS = 0.5
# A run that stops inside a group cannot resume bit for bit, so only a group that is slow is split.
GROUP_SECONDS = 2.0


class DirectLink:
    """The `ShardLink` to shards in this process, which exchanges masses and priorities without delay."""

    def __init__(self, shards: Sequence[Shard]) -> None:
        self._shards = shards

    def draw(self, sampler: ShardedSampler, batches: int) -> Draws:
        sampler.note_masses(self._exchange(sampler, 0).replies)
        return self._exchange(sampler, batches)

    def send_priorities(self, sampler: ShardedSampler) -> None:
        self._exchange(sampler, 0)

    def _exchange(self, sampler: ShardedSampler, batches: int) -> Draws:
        requests = sampler.requests(batches)
        return Draws(
            requests, [s.exchange(request) for s, request in zip(self._shards, requests, strict=True)]
        )


class InlineRuntime:
    """The `Runtime` in which the actors and the learner take turns in the caller's thread."""

    def __init__(self, plan: Plan, gateway: ServerAddress | None = None) -> None:
        self._path, factory = plan.data_path, learner_factory(plan)
        self._actor_factory, self._is_called = actor_factory(plan, gateway), gateway is not None
        self._evaluation_factory = evaluation_factory(plan, gateway)
        self._cleanup = ExitStack()
        self._cleanup.callback(limit_threads(factory.choose_threads()))
        keep_freed_memory()
        self.limiter = self._path.make_limiter()
        self._trainer = factory.make_trainer()
        self._cleanup.callback(self._trainer.release_graphs)
        self._collector: Collector | None = None
        if factory.collectors:
            self._collector, self._shards = factory.collectors.make(0, 0, self._trainer.device, Shard)
            self._cleanup.callback(self._collector.close)
            self._collector.serve(self._trainer.learner, None)
        else:
            self._shards = _make_shards(self._path, plan.seeds)
        self._feed = self._collector or factory.make_feed(DirectLink(self._shards))
        self._stores: list[Store] = [*self._shards, *self._feed.local_stores]
        self._actors: list[SavableActor | UnsavedActor] = []
        self._evaluator: Evaluator | CalledEvaluator | None = None
        self._reports: list[WorkerReport] = []
        self._chunks = self._env_steps = 0
        self._evaluation: tuple[Weights | None, Starts] | None = None
        self._halted = self._mid_chunk = self._mid_step = self._playing = self.in_environment = False

    def start(self, state: State | None, env_steps: int) -> None:
        self._env_steps = self._actor_factory.curriculum.env_steps = env_steps
        self._reports.append(self._trainer.announce_device())
        # One actor answers all the simulators that call in, or they would wait for each other's turns.
        kind, count = (UnsavedActor, 1) if self._is_called else (SavableActor, self._path.actor_workers)
        for index in range(count):
            with self._running_environments():
                self._actors.append(kind(self._actor_factory, index))
            self._cleanup.callback(self._actors[-1].close)
        if state is None:
            return
        self._trainer.restore(state["learner"])
        load_priorities(self._feed, state["learner"])
        if (inline := state.get("inline")) and inline["layout"] == self._layout():
            self._chunks = inline["chunks"]
            self._feed.restore(inline["feed"])
            self.limiter.restore(inline["limiter"])
            with self._running_environments():
                restored = [actor.restore(inline["actors"][str(i)]) for i, actor in enumerate(self._actors)]
            if self._collector or not all(restored):
                self._reports.append(
                    Notice("The episodes in progress cannot be restored, so new ones begin.")
                )

    def refill(self, stored: int) -> None:
        self.limiter.refill(stored)

    def weigh(self, reward_weights: Sequence[float]) -> None:
        self._trainer.reward_weights = reward_weights

    def advance(self, env_steps: int, steps_wanted: float) -> list[WorkerReport]:
        self._env_steps = env_steps
        # Simulators that call in go on with their other episodes while some are evaluated.
        trains = not (self._halted or (self._evaluation and not self._is_called))
        if self._evaluation:
            self._reports.append(self._play(*self._evaluation, seconds=0 if trains else SLICE_SECONDS))
        if trains:
            self._work(wants_steps=steps_wanted > 0)
        return self.take_reports()

    def take_reports(self) -> list[WorkerReport]:
        reports, self._reports = self._reports, []
        return reports

    @property
    def settled(self) -> bool:
        return not (self.limiter.has_backlog or self._trainer.mid_group)

    @property
    def mid_work(self) -> bool:
        return self._mid_chunk or self._trainer.mid_group

    def halt(self) -> None:
        self._halted = True

    def evaluate(self, weights: Weights | None, starts: Starts) -> None:
        self._evaluation, self._playing = (weights, starts), False

    def weights(self) -> Weights:
        if self.mid_work:  # Which weights are evaluated must not depend on the clock.
            raise WorkerLost("the learner is busy")
        return self._trainer.weights(self._env_steps)

    def adopt(self, learner: State, leap: int) -> None:
        self._trainer.restore(learner)
        self._env_steps += leap

    def recent_snapshot(self) -> tuple[State, Weights]:
        return self.snapshot()

    def snapshot(self) -> tuple[State, Weights]:
        learner = {"learner": self._trainer.learner.state() | saved_priorities(self._feed)}
        weights = self._trainer.weights(self._env_steps)
        if self._mid_step:  # An environment has raised or was cut short, so a resume must begin new episodes.
            return learner, weights
        inline = {
            "layout": self._layout(),
            "chunks": self._chunks,
            "feed": self._feed.state(),
            "limiter": self.limiter.state(),
            "actors": {str(i): actor.state() for i, actor in enumerate(self._actors)},
        }
        return learner | {"inline": inline}, weights

    def ask_shard(
        self, index: int, method: Callable[[Shard, *Arguments], Result], *arguments: *Arguments
    ) -> Future[Result]:
        answer: Future[Result] = Future()
        answer.set_result(method(self._shards[index], *arguments))
        return answer

    def status(self) -> RuntimeStatus:
        stepping = range(len(self._actors) + self._path.collectors)
        workers = [WorkerStatus(f"actor {i}", "this process", 0, time.time()) for i in stepping]
        shards = [shard.status() for shard in self._shards]
        return RuntimeStatus(
            len(workers), sum(s.size for s in shards), workers, any(s.short_of_memory for s in shards)
        )

    def close(self) -> None:
        self._cleanup.close()

    def _layout(self) -> list[object]:
        """Returns the settings that must be unchanged for saved actors and queued rollouts to fit."""
        actors, native_vector = self._path.actors, self._actor_factory.env.native_vector
        sizes = [actors.count, self._path.columns, actors.rollout]
        return [
            *sizes,
            native_vector,
            self._path.writer_kind,
            *self._path.algo.costs,
            *["remote"] * self._is_called,
        ]

    @contextmanager
    def _running_environments(self) -> Iterator[None]:
        self.in_environment = True
        try:
            yield
        finally:
            self.in_environment = False

    def _work(self, wants_steps: bool) -> None:
        """Collects a chunk and trains a group. What is slow is spread over several calls."""
        limiter, mid_group = self.limiter, self._trainer.mid_group
        if wants_steps and not (limiter.has_backlog or mid_group):
            if self._collector:
                self._reports.append(self._simulate(self._collector))
            # An actor that has done nothing is waiting for simulators to call in.
            elif self._actors and ((report := self._collect()).busy_seconds or report.steps):
                self._reports.append(report)
            if self._mid_chunk:
                return
        self._mid_chunk = False
        if mid_group or (limiter.may_train and (wants_steps or limiter.has_backlog)):
            self._reports.append(self._train())

    def _collect(self) -> Collected:
        rounds, index = divmod(self._chunks, len(self._actors))
        actor = self._actors[index].actor
        if not self._mid_chunk:
            actor.load(self.weights())
        self._actor_factory.curriculum.env_steps = self._env_steps
        self._mid_step = True
        with self._running_environments():
            chunk, report = actor.collect(SLICE_SECONDS)
        self._mid_step, self._mid_chunk = False, chunk is None and actor.mid_rollout
        if chunk is not None:
            self._chunks += 1
            self._stores[self._actor_factory.store_number(index, rounds) % len(self._stores)].add(chunk)
            self.limiter.inserted(chunk.size)
            self._env_steps += report.steps
        return report

    def _simulate(self, collector: Collector) -> Collected:
        with self._running_environments():
            report = collector.collect(self._env_steps)
        self.limiter.inserted(report.inserted)
        self._env_steps += report.steps
        return report

    def _train(self) -> Trained:
        report = self._trainer.train_from(self._feed, self._env_steps, GROUP_SECONDS)
        if not self._trainer.mid_group:
            self.limiter.reserve()
            self.limiter.settle(self.limiter.group)
        return report

    def _play(self, weights: Weights | None, starts: Starts, seconds: float) -> Evaluated | Playing:
        if self._evaluator is None:
            self._evaluator = self._cleanup.enter_context(closing(evaluator_for(self._evaluation_factory)))
        with self._running_environments():
            if not self._playing:
                self._evaluator.begin(weights, starts)
                self._playing = True
            played = self._evaluator.play(seconds)
        if played is None:
            return self._evaluator.progress
        self._evaluation = None
        return Evaluated(weights, *played)


def _make_shards(path: DataPath, seeds: Seeds) -> list[Shard]:
    needs, layout = memory.MemoryNeeds(path), path.shards
    shards = [Shard() for _ in layout.capacities]
    for index, shard in enumerate(shards):
        promise = needs.promise_to_shard((memory.machine_memory() - needs.learner) / len(shards))
        shard.setup(layout.settings(index, 0, seeds, needs.block_bytes(promise)))
    return shards
