"""The inline runtime calls every piece in this process in a fixed order, so on a CPU a seed repeats."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from paceline.buffers.feeds import QueueFeed, ReplayFeed
from paceline.buffers.sharding import Reply, Request
from paceline.core.data import State, Weights
from paceline.core.reports import Evaluated, Notice, Trained, WorkerReport
from paceline.platform.planning import memory
from paceline.platform.planning.plan import Plan
from paceline.platform.runtimes.base import Arguments, Result, RuntimeStatus, WorkerStatus
from paceline.platform.runtimes.evaluator import Evaluator
from paceline.platform.runtimes.resources import keep_freed_memory, learner_threads, limit_threads
from paceline.platform.runtimes.saved_actor import SavableActor
from paceline.platform.runtimes.shard import Shard


class InlineRuntime:
    def __init__(self, plan: Plan) -> None:
        self._cleanup = ExitStack()
        self._cleanup.callback(limit_threads(learner_threads(plan)))
        keep_freed_memory()
        self._plan = plan
        self.limiter = plan.make_limiter()
        self._trainer = plan.make_trainer()
        self._feed = (ReplayFeed if plan.replay_needs else QueueFeed)(plan, self._trainer)
        self._shards = [_make_shard(plan, index) for index in range(plan.shards)]
        self._actors: list[SavableActor] = []
        self._evaluator: Evaluator | None = None
        self._reports: list[WorkerReport] = []
        self._chunks = self._env_steps = 0
        self._halted = self._mid_chunk = False

    def start(self, state: State | None, env_steps: int) -> None:
        self._env_steps = env_steps
        for index in range(self._plan.config.actors.count):
            self._actors.append(SavableActor(self._plan, index))
            self._cleanup.callback(self._actors[-1].close)
        if state is None:
            return
        self._trainer.restore(state["learner"])
        if (inline := state.get("inline")) and inline["layout"] == self._layout():
            self._chunks = inline["chunks"]
            self._feed.restore(inline["feed"])
            self.limiter.restore(inline["limiter"])
            if not all([actor.restore(inline["actors"][str(i)]) for i, actor in enumerate(self._actors)]):  # noqa: C419
                self._reports.append(
                    Notice("The episodes in progress cannot be restored, so new ones begin.")
                )

    def refill(self, stored: int) -> None:
        self.limiter.refill(stored)

    def advance(self, env_steps: int, steps_wanted: float) -> list[WorkerReport]:
        reports = self.take_reports()
        self._env_steps = env_steps
        if self._halted:
            return reports
        if steps_wanted > 0 and not self.limiter.in_debt:
            reports.append(self._collect())
        if self.limiter.may_train and (steps_wanted > 0 or self.limiter.in_debt):
            reports.append(self._train())
        return reports

    def take_reports(self) -> list[WorkerReport]:
        reports, self._reports = self._reports, []
        return reports

    @property
    def settled(self) -> bool:
        return not self.limiter.in_debt

    @property
    def evaluating(self) -> bool:
        return any(isinstance(report, Evaluated) for report in self._reports)

    def halt(self) -> None:
        self._halted = True

    def evaluate(self, weights: Weights | None, seed: int) -> None:
        if self._evaluator is None:
            self._evaluator = self._cleanup.enter_context(closing(Evaluator(self._plan)))
        self._evaluator.begin(weights, seed)
        played = self._evaluator.play()
        assert played
        self._reports = [report for report in self._reports if not isinstance(report, Evaluated)]
        self._reports.append(Evaluated(weights, *played))

    def weights(self) -> Weights:
        return self._trainer.weights(self._env_steps)

    def snapshot(self) -> tuple[State, Weights]:
        learner = {"learner": self._trainer.learner.state()}
        if self._mid_chunk:  # An environment has raised, so a resume must begin new episodes.
            return learner, self.weights()
        inline = {
            "layout": self._layout(),
            "chunks": self._chunks,
            "feed": self._feed.state(),
            "limiter": self.limiter.state(),
            "actors": {str(i): actor.state() for i, actor in enumerate(self._actors)},
        }
        return learner | {"inline": inline}, self.weights()

    def ask_shard(
        self, index: int, method: Callable[[Shard, *Arguments], Result], *arguments: *Arguments
    ) -> Future[Result]:
        answer: Future[Result] = Future()
        answer.set_result(method(self._shards[index], *arguments))
        return answer

    def status(self) -> RuntimeStatus:
        workers = [
            WorkerStatus(f"actor {i}", "this process", 0, time.time()) for i in range(len(self._actors))
        ]
        shards = [shard.status() for shard in self._shards]
        return RuntimeStatus(
            len(workers), sum(s.size for s in shards), workers, any(s.short_of_memory for s in shards)
        )

    def shared_arrays(self) -> dict[str, np.ndarray]:
        return self._trainer.learner.shared_arrays()

    def close(self) -> None:
        self._cleanup.close()

    def _layout(self) -> list[Any]:
        """What must be unchanged for saved actors and queued rollouts to fit."""
        config, needs = self._plan.config, self._plan.replay_needs
        actors = config.actors
        return [
            actors.count,
            actors.envs,
            actors.rollout,
            config.env.native_vector,
            needs and needs.whole_episodes,
        ]

    def _collect(self) -> WorkerReport:
        rounds, index = divmod(self._chunks, len(self._actors))
        self._chunks += 1
        actor = self._actors[index].actor
        actor.load(self.weights())
        self._mid_chunk = True
        chunk, report = actor.collect()
        self._mid_chunk = False
        assert chunk is not None
        if isinstance(self._feed, QueueFeed):
            self._feed.add(chunk)
        else:
            self._shards[self._plan.shard_turn(index, rounds) % len(self._shards)].add(chunk)
        self.limiter.inserted(chunk.size)
        self._env_steps += report.steps
        return report

    def _train(self) -> Trained:
        feed, plan = self._feed, self._plan
        if isinstance(feed, QueueFeed):
            report = feed.train(self._env_steps)
        else:
            # An empty exchange on each side keeps masses current and leaves no priority undelivered.
            feed.sampler.note_masses(self._exchange(feed, 0)[1])
            report = feed.train(*self._exchange(feed, plan.group_batches), self._env_steps)
            self._exchange(feed, 0)
        self.limiter.reserve()
        self.limiter.settle(plan.group_batches * plan.config.algo.batch_size)
        return report

    def _exchange(self, feed: ReplayFeed, batches: int) -> tuple[list[Request], list[Reply]]:
        requests = feed.sampler.requests(batches)
        return requests, [
            shard.exchange(request) for shard, request in zip(self._shards, requests, strict=True)
        ]


def _make_shard(plan: Plan, index: int) -> Shard:
    share = (memory.machine_memory() - memory.learner_bytes(plan)) / plan.shards
    shard = Shard()
    shard.setup(plan.shard_settings(index, 0, memory.block_bytes(plan, memory.promise_to_shard(plan, share))))
    return shard
