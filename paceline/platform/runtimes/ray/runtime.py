"""The Ray runtime, which runs the scheduler on its own thread so that logging and saving cannot stall it."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager

from paceline.actors.central.wire import ServerAddress
from paceline.core.data import State, Weights
from paceline.core.reports import RuntimeStatus, Starts, WorkerReport
from paceline.platform.planning.plan import Plan
from paceline.platform.runtimes.assembly import (
    actor_factory,
    evaluation_factory,
    learner_factory,
    scheduler_settings,
    server_factory,
)
from paceline.platform.runtimes.base import Arguments, Result, WorkerLost
from paceline.platform.runtimes.ray.placement import RayCluster
from paceline.platform.runtimes.scheduling.scheduler import Scheduler
from paceline.platform.runtimes.shard import Shard

STEP_SECONDS = 0.2
REPORT_SECONDS = 0.025
IDLE_SECONDS = 0.2
ANSWER_SECONDS = 0.5


class RayRuntime:
    """The `Runtime` whose workers are Ray actors.

    Training goes on between calls to `advance`, which only sets the step limit and takes the reports.
    """

    in_environment = mid_work = False

    def __init__(self, plan: Plan, gateway: ServerAddress | None = None) -> None:
        self.limiter = plan.data_path.make_limiter()
        self.settled = False
        self._reports: list[WorkerReport] = []
        factories = actor_factory(plan, gateway), learner_factory(plan), server_factory(plan)
        cluster = RayCluster(
            *factories, evaluation_factory(plan, gateway), plan.config.runtime.wait, self._reports
        )
        self._scheduler = Scheduler(scheduler_settings(plan), self.limiter, cluster, self._reports)
        self._lock, self._has_reports = threading.Lock(), threading.Event()
        self._failure: Exception | None = None
        self._closed = False
        self._asked: Future[tuple[State, Weights]] | None = None
        self._thread = threading.Thread(target=self._schedule, name="scheduler", daemon=True)

    def start(self, state: State | None, env_steps: int) -> None:
        self._scheduler.start(state and state["learner"], env_steps)
        self._thread.start()
        while not all(holder.ready for holder in self._scheduler.holders):
            self._raise_failure()
            time.sleep(REPORT_SECONDS)

    def refill(self, stored: int) -> None:
        with self._scheduling():
            self.limiter.refill(stored)

    def weigh(self, reward_weights: Sequence[float]) -> None:
        with self._scheduling() as scheduler:
            scheduler.learners.reward_weights = reward_weights

    def advance(self, env_steps: int, steps_wanted: float) -> list[WorkerReport]:
        if env_steps + steps_wanted != self._scheduler.step_limit:
            with self._scheduling() as scheduler:
                scheduler.step_limit = env_steps + steps_wanted
        time.sleep(REPORT_SECONDS)
        self._has_reports.wait(IDLE_SECONDS)
        if not (reports := self.take_reports()):  # Reports from before a failure are logged first.
            self._raise_failure()
        return reports

    def take_reports(self) -> list[WorkerReport]:
        with self._lock:
            reports = self._reports.copy()
            self._reports.clear()
            self._has_reports.clear()
            self.settled = self._scheduler.settled
        return reports

    def halt(self) -> None:
        with self._scheduling() as scheduler:
            scheduler.halted, self._asked = True, None

    def evaluate(self, weights: Weights | None, starts: Starts) -> None:
        with self._scheduling() as scheduler:
            scheduler.evaluate(weights, starts)

    def weights(self) -> Weights:
        return self.snapshot()[1]

    def snapshot(self) -> tuple[State, Weights]:
        """A busy learner does not hold the caller up. The next call then waits for the same answer."""
        with self._scheduling() as scheduler:
            answer = self._asked = self._asked or scheduler.learners.snapshot()
        if not wait([answer], ANSWER_SECONDS).done:
            raise WorkerLost("the learner is busy")
        self._asked = None
        state, weights = answer.result()
        return {"learner": state}, weights

    def adopt(self, learner: State, leap: int) -> None:
        with self._scheduling() as scheduler:
            answers, self._asked = scheduler.learners.adopt(learner, scheduler.env_steps + leap), None
        for answer in answers:
            answer.result()
        with self._scheduling() as scheduler:
            scheduler.env_steps += leap
            scheduler.step_limit += leap

    def recent_snapshot(self) -> tuple[State, Weights] | None:
        backup = self._scheduler.learners.backups.newest
        return ({"learner": backup[0]}, backup[1]) if backup else None

    def ask_shard(
        self, index: int, method: Callable[[Shard, *Arguments], Result], *arguments: *Arguments
    ) -> Future[Result]:
        with self._scheduling() as scheduler:
            return scheduler.ask_shard(index, method, *arguments)

    def status(self) -> RuntimeStatus:
        with self._lock:
            return self._scheduler.status(time.time())

    def close(self) -> None:
        with self._scheduling() as scheduler:
            self._closed = True
            scheduler.supervisor.close()
        if self._thread.is_alive():
            self._thread.join()

    @contextmanager
    def _scheduling(self) -> Iterator[Scheduler]:
        """Lends the scheduler to the calling thread, and wakes it afterwards to act on any changes."""
        with self._lock:
            yield self._scheduler
        self._scheduler.supervisor.news.set()

    def _schedule(self) -> None:
        while True:
            self._scheduler.supervisor.news.wait(STEP_SECONDS)
            with self._lock:
                if self._closed:
                    return
                try:
                    self._scheduler.step()
                except Exception as error:  # The thread goes on, so that the run can still be saved.
                    self._failure, self._scheduler.halted = self._failure or error, True
                if self._reports:
                    self._has_reports.set()

    def _raise_failure(self) -> None:
        if self._failure:
            raise self._failure
