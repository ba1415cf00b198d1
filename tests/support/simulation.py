"""Simulated workers on a virtual clock, for the real scheduler to drive."""

import heapq
import itertools
import math
import random
import time
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from paceline.core.data import Weights
from paceline.core.reports import Collected, Episode, Notice, Trained, WorkerReport
from paceline.platform.data_paths.base import DataPath
from paceline.platform.planning.plan import Plan
from paceline.platform.runtimes.assembly import scheduler_settings
from paceline.platform.runtimes.scheduling.contracts import Failure, Grant, GrantResult, Publication
from paceline.platform.runtimes.scheduling.scheduler import Scheduler
from paceline.platform.runtimes.shard import ShardStatus

Work = Generator[float, None, Any]
"""A worker's method: it yields the seconds that each part of it takes, and returns its result."""


@dataclass(frozen=True)
class Costs:
    """How long things take, in seconds."""

    step: float
    """The median actor's usual time for a step of one environment."""
    group: float
    """The learner's time for a group."""
    driver_call: float = 1.5e-3
    network: float = 1e-3
    shard_call: float = 1e-3
    start: float = 5.0
    unevenness: float = 0.4
    """The deviation of the logarithm of the actors' speeds."""
    tail: float = 2.0
    """Each chunk's time is multiplied by a Pareto variable of this index, whose variance is infinite at 2."""


class SimulatedWorker:
    """Answers its calls one at a time, as a Ray actor does."""

    def __init__(self, cluster: "SimulatedCluster") -> None:
        self.cluster, self.costs = cluster, cluster.costs
        self.inbox: deque[tuple[Work, Future[Any]]] = deque()
        self.alive = True

    def locate(self) -> Work:
        yield self.costs.start * self.cluster.rng.random()
        return "simulated"

    def setup(self, *_: object) -> Work:
        yield 0.0

    check = setup


class SimulatedShard(SimulatedWorker):
    """Makes its callers queue."""

    size, free_at = 0, 0.0

    def serve(self) -> float:
        """Returns the seconds until a call that is made now has been answered."""
        now = self.cluster.now()
        self.free_at = max(self.free_at, now) + self.costs.shard_call
        return self.free_at - now + 2 * self.costs.network

    def status(self) -> Work:
        yield self.serve()
        return ShardStatus(self.size)


class SimulatedActor(SimulatedWorker):
    """Has a speed of its own, and now and then takes many times as long for a chunk."""

    def setup(self, path: DataPath, index: int, generation: int, env_steps: int) -> Work:
        self.index, self.steps = index, path.chunk_steps
        self.usual = self.steps * self.costs.step * self.cluster.rng.lognormvariate(0, self.costs.unevenness)
        self.version, self.left, self.stores, self.stepping = None, 0.0, [], 0.0
        self.cluster.actors.append(self)
        yield 0.0

    def collect(self, grant: Grant) -> Work:
        cluster, delivered, receipt_at = self.cluster, [], 0.0
        self.stores, deadline = grant.stores or self.stores, cluster.now() + grant.seconds
        while len(delivered) < grant.chunks and cluster.now() < deadline:
            if not self.left:
                self.version = grant.publication.version if grant.publication else self.version
                self.left = self.usual * cluster.rng.paretovariate(self.costs.tail)
            seconds = min(self.left, deadline - cluster.now())
            self.left, self.stepping = self.left - seconds, self.stepping + seconds
            self.stepping_until = cluster.now() + seconds
            yield seconds
            if self.left:
                break
            yield max(0.0, receipt_at - cluster.now())
            report = Collected(self.index, self.version, self.steps, self.steps, episodes=[Episode(0, 1)])
            receipt_at = cluster.now() + self._deliver(report)
            delivered.append(report)
        yield max(0.0, receipt_at - cluster.now())
        return GrantResult(delivered, self.version, 0.0, mid_chunk=bool(self.left))

    def seconds_stepped(self) -> float:
        return self.stepping - max(0.0, getattr(self, "stepping_until", 0.0) - self.cluster.now())

    def _deliver(self, report: Collected) -> float:
        index = self.cluster.rng.choice([i for i, store in enumerate(self.stores) if store])
        if not isinstance(shard := self.stores[index], SimulatedShard):
            return 2 * self.costs.network
        shard.size += self.steps
        report.stored = index, shard.size
        return shard.serve()


class SimulatedLearner(SimulatedWorker):
    """Trains each group in a fixed time, while the shards draw the next."""

    def setup(self, path: DataPath, state: dict[str, int] | None, *_: int) -> Work:
        self.batches, self.samples = path.group_batches, path.group_samples
        self.multiple = 1
        self.updates, self.shards, self.drawn_at = state["updates"] if state else 0, [], 0.0
        yield 0.0
        return Notice("The learner is simulated."), Publication(self.updates, "weights")

    def snapshot(self, env_steps: int) -> Work:
        yield self.costs.shard_call
        return {"updates": self.updates}, Weights({}, self.updates, env_steps)

    def connect(self, shards: list[SimulatedShard | None]) -> Work:
        self.shards = [shard for shard in shards if shard]
        yield 0.0

    def train(self, env_steps: int, next_multiple: int, reward_weights: object) -> Work:
        multiple, self.multiple = self.multiple, next_multiple
        yield max(0.0, self.drawn_at - self.cluster.now())
        self.drawn_at = self.cluster.now() + max((shard.serve() for shard in self.shards), default=0)
        seconds, batches = multiple * self.costs.group, multiple * self.batches
        yield seconds
        self.updates += batches
        report = Trained(self.updates, batches, busy_seconds=seconds, consumed=multiple * self.samples)
        return report, Publication(self.updates, "weights")


class SimulatedCluster:
    """The scheduler's `Cluster`. The driver is busy for `Costs.driver_call` with each call that it makes."""

    has_many_nodes = learner_needs_gpu = False

    def __init__(self, path: DataPath, costs: Costs, seed: int) -> None:
        self.costs, self.rng = costs, random.Random(seed)
        self.actor_factory = self.learner_factory = path
        self.actors: list[SimulatedActor] = []
        self.calls = 0
        self.driver_free_at = self._now = 0.0
        self._events: list[tuple[float, int, Callable[[], object]]] = []
        self._order = itertools.count()

    def now(self) -> float:
        return self._now

    def start_actor(self) -> SimulatedWorker:
        return SimulatedActor(self)

    def start_learner(self, index: int) -> SimulatedWorker:
        return SimulatedLearner(self)

    def start_shard(self, index: int, generation: int) -> tuple[SimulatedWorker, None]:
        return SimulatedShard(self), None

    def stop(self, worker: SimulatedWorker) -> None:
        worker.alive = False
        while worker.inbox:
            worker.inbox.popleft()[1].set_exception(ConnectionError())

    def submit(
        self, worker: SimulatedWorker, method: Callable[..., object], *arguments: object
    ) -> Future[Any]:
        def arrive() -> None:
            worker.inbox.append((getattr(worker, method.__name__)(*arguments), answer))
            if not worker.alive:
                self.stop(worker)
            elif len(worker.inbox) == 1:
                self._resume(worker)

        answer: Future[Any] = Future()
        self.calls += 1
        self.driver_free_at = max(self.driver_free_at, self._now) + self.costs.driver_call
        self._at(self.driver_free_at + self.costs.network, arrive)
        return answer

    def pulse(self, worker: SimulatedWorker) -> None:
        return None

    def explain(self, error: BaseException) -> Failure:
        return Failure("died")

    def share(self, value: object) -> object:
        return value

    def learner_overdue(self) -> bool:
        return False

    def check_actors_fit(self) -> None:
        pass

    def run_until(self, latest: float, woken: Callable[[], bool]) -> None:
        """Moves the clock on until the driver is free and `woken`, or else to `latest`."""
        while self._events and self._events[0][0] <= (self.driver_free_at if woken() else latest):
            self._now, _, happen = heapq.heappop(self._events)
            happen()
        self._now = max(self._now, self.driver_free_at if woken() else latest)

    def _resume(self, worker: SimulatedWorker) -> None:
        while worker.inbox:
            work, answer = worker.inbox[0]
            try:
                return self._at(self._now + next(work), lambda: self._resume(worker))
            except StopIteration as end:
                worker.inbox.popleft()
                self._at(self._now + self.costs.network, lambda a=answer, v=end.value: a.set_result(v))

    def _at(self, moment: float, happen: Callable[[], object]) -> None:
        heapq.heappush(self._events, (moment, next(self._order), happen))


@dataclass
class Outcome:
    """What a stretch of simulated time achieved. Shares are of that time."""

    steps_per_second: float
    efficiency: float
    """The actors' steps, over those that they would make if they never waited."""
    learner_share: float
    calls_per_second: float
    cpu_share: float
    """The real CPU time of the scheduler and of whatever took its reports."""


class Simulation:
    """The real scheduler and rate limiter of a plan, on a simulated cluster."""

    def __init__(self, plan: Plan, costs: Costs, seed: int = 0) -> None:
        self.cluster = SimulatedCluster(plan.data_path, costs, seed)
        self.samples = 0
        self._reports: list[WorkerReport] = []
        self.scheduler = Scheduler(
            scheduler_settings(plan), plan.data_path.make_limiter(), self.cluster, self._reports
        )
        self.scheduler.step_limit = math.inf
        self.scheduler.start(None, 0)

    def run(self, seconds: float, log: Callable[[WorkerReport], None] = lambda _: None) -> Outcome:
        cluster, scheduler = self.cluster, self.scheduler
        end, steps, calls, cpu, training = (
            cluster.now() + seconds,
            scheduler.env_steps,
            cluster.calls,
            0.0,
            0.0,
        )
        before = {actor: actor.seconds_stepped() for actor in cluster.actors}
        while cluster.now() < end:
            cluster.run_until(min(end, cluster.now() + 0.2), scheduler.supervisor.news.is_set)
            started = time.process_time()
            scheduler.step()
            for report in self._reports:
                log(report)
            cpu += time.process_time() - started
            trained = [report for report in self._reports if isinstance(report, Trained)]
            self.samples += sum(report.consumed for report in trained)
            training += sum(report.busy_seconds for report in trained)
            self._reports.clear()
        made = sum((actor.seconds_stepped() - stepped) / actor.usual for actor, stepped in before.items())
        possible = sum(seconds / actor.usual for actor in before) or math.nan
        rates = (scheduler.env_steps - steps) / seconds, made / possible, training / seconds
        return Outcome(*rates, (cluster.calls - calls) / seconds, cpu / seconds)
