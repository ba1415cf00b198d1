"""One training run, the same on every runtime. The command, a hub's worker and a sweep's job all drive it."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from paceline.core.data import State
from paceline.core.errors import Interrupted, UsageError
from paceline.core.reports import Collected, Evaluated, ShardLost, WorkerReport
from paceline.platform.config.schema import CheckpointConfig, RunConfig
from paceline.platform.planning.plan import Plan
from paceline.platform.runtimes.base import Result, Runtime, WorkerLost
from paceline.platform.runtimes.called import open_gateway
from paceline.platform.runtimes.ray.cluster import ray_session
from paceline.platform.runtimes.ray.embedded import keep_logs
from paceline.platform.storage.folder import RunFolder, locate, open_for_writing
from paceline.platform.tracking.tracker import Callback
from paceline.platform.training.checkpointer import Checkpointer
from paceline.platform.training.evaluation_schedule import EvaluationRules, EvaluationSchedule
from paceline.platform.training.limit_keeper import LimitKeeper
from paceline.platform.training.machine_check import check_machine
from paceline.platform.training.opening import open_session
from paceline.platform.training.replay_keeper import ReplayKeeper
from paceline.platform.training.resume import start_runtime
from paceline.platform.training.session import Session

if TYPE_CHECKING:
    from paceline.platform.serving.gateway import Gateway


class Snapshot(NamedTuple):
    """What one run can hand to another with the same networks. Replay and environments are not in it."""

    learner: State
    """The networks, optimisers, statistics and count of updates."""
    env_steps: int
    """The step that schedules and the curriculum have reached."""


class Run:
    """Trains, evaluates, logs and saves. Its owner calls `advance` as often as it likes, then `finish`."""

    def __init__(
        self,
        limits: RunConfig,
        checkpoint: CheckpointConfig,
        rules: EvaluationRules,
        runtime: Runtime,
        session: Session,
        replay: ReplayKeeper | None,
        gateway: "Gateway | None" = None,
    ) -> None:
        self.progress, self.runtime = session.progress, runtime
        self.listener: Callable[[WorkerReport], None] | None = None
        """A function that is given each of the workers' reports."""
        self._limits, self._session, self._tracker, self._replay = limits, session, session.tracker, replay
        self._keeper = (
            LimitKeeper(session.plan, self.progress, runtime.weigh) if rules.criterion.budgets else None
        )
        self._schedule = EvaluationSchedule(rules, runtime, session, self._keeper)
        # Inline, the multipliers change at the same updates wherever a run was stopped and resumed.
        self._steers_when_settled = bool(self._keeper) and not session.plan.data_path.crosses_processes
        self._by_updates = rules.by_updates
        self._checkpointer = Checkpointer(
            checkpoint.seconds, runtime, session, replay, lambda: self._log(runtime.take_reports())
        )
        self._earlier_warmup, self._halted = session.progress.warmup_steps, False
        self._gateway = gateway

    def advance(self, until: float = math.inf, seconds: float = math.inf) -> bool:
        """Trains up to the step `until`, or for about `seconds`. Returns whether the run has more to do.

        A run without actors counts its updates. On Ray, training goes on towards `until` after `seconds`.
        """
        progress, deadline = self.progress, time.monotonic() + seconds
        with self._until_interrupted():
            if self._keeper and self._goes_on():  # A resumed run may have stopped where a probe was due.
                self._measure()
            while self._goes_on():
                step = progress.updates if self._by_updates else progress.env_steps
                if step >= until and self.runtime.settled:
                    break
                self._work(min(self._steps_wanted(), until - step))
                self._look_after()
                if time.monotonic() >= deadline:
                    break
        return self._goes_on()

    def snapshot(self) -> Snapshot:
        state, _ = self._once_learner_answers(self.runtime.snapshot)
        self._log(self.runtime.take_reports())
        return Snapshot(state["learner"], self.progress.schedule_steps)

    def adopt(self, snapshot: Snapshot) -> None:
        """Goes on from the snapshot, with this run's own settings, replay, environments and limits."""
        leap = snapshot.env_steps - self.progress.schedule_steps
        self._once_learner_answers(lambda: self.runtime.adopt(snapshot.learner, leap))
        self._log(self.runtime.take_reports())
        self.progress.adopted_steps += leap
        self.progress.updates, self.progress.evaluated_updates = snapshot.learner["updates"], None

    def finish(self) -> None:
        """Ends training, saves the run, and scores its best policy."""
        self._halt()
        self._tracker.training_ended()
        if not self._ends_early():
            self._tracker.health.check_rewards_vary()
        weights = self._checkpointer.save_finally(pause=lambda: self._work(0))
        if self._keeper and not self._called_off():
            self._keeper.check_names()
        if weights and self._schedule.enabled and not self._called_off():
            self._schedule.conclude(weights)
            with self._until_interrupted():
                while self._schedule.busy and not (self._called_off() or self._is_deserted()):
                    self._log(self.runtime.advance(self.progress.schedule_steps, 0))
                    if self._tracker.row_due:
                        self._tracker.keep_status_fresh(self.runtime.status())
            self._checkpointer.record_conclusion()
        if self._schedule.checks:
            self._schedule.checks.tell()
        if self._tracker.callback_error:
            raise self._tracker.callback_error
        if self._gateway and not self._called_off():
            self._gateway.finish()
        # The summary is written early, because a process manager's SIGKILL may not wait for Ray and wandb to
        # close.
        self._session.write_summary()

    def save_after_failure(self) -> None:
        if not self._halted:
            self._halt()
            self._checkpointer.save_after_failure()

    def _halt(self) -> None:
        self.runtime.halt()
        self._halted = True
        if self._gateway:
            self._gateway.end_training()

    def _goes_on(self) -> bool:
        has_time = self._tracker.seconds < (self._limits.seconds or math.inf)
        return has_time and not self._ends_early() and (self._steps_wanted() > 0 or not self.runtime.settled)

    def _steps_wanted(self) -> float:
        limits, progress = self._limits, self.progress
        counts = (progress.episodes, limits.episodes), (progress.updates, limits.updates)
        if any(limit and count >= limit for count, limit in counts):
            return 0
        return (limits.steps or math.inf) - progress.env_steps

    def _ends_early(self) -> bool:
        has_ended = self._schedule.reached_target or self._tracker.asked_to_end
        return has_ended or self._called_off() or self._is_deserted()

    def _is_deserted(self) -> bool:
        return bool(self._gateway and self._gateway.is_deserted)

    def _called_off(self) -> bool:
        return bool(self._session.stop.signal_number or self._tracker.callback_error)

    @contextmanager
    def _until_interrupted(self) -> Iterator[None]:
        with suppress(Interrupted), self._session.stop.interrupting(lambda: self.runtime.in_environment):
            yield

    def _once_learner_answers(self, call: Callable[[], Result]) -> Result:
        while True:
            with suppress(WorkerLost):
                return call()
            if number := self._session.stop.signal_number:
                raise Interrupted(number)
            self._work(0)

    def _work(self, steps_wanted: float) -> None:
        self._log(self.runtime.advance(self.progress.schedule_steps, steps_wanted))
        if self._tracker.row_due:
            self._tracker.write_row(self.runtime.status())

    def _look_after(self) -> None:
        self._session.watch_uploads()
        if self._replay:
            self._replay.tend()
        if not self._ends_early():
            self._measure()
            self._checkpointer.save_if_due()

    def _measure(self) -> None:
        if self._steers_when_settled and not self.runtime.settled:
            return
        if self._steps_wanted() > 0:  # Otherwise the last weights are about to be evaluated.
            schedule = self._schedule
            schedule.evaluate_if_due()
            if self._keeper and (schedule.busy or not schedule.enabled):
                self._keeper.steer_by_training()

    def _log(self, reports: Iterable[WorkerReport]) -> None:
        for report in reports:
            if isinstance(report, Evaluated):
                self._schedule.evaluated(report)
            elif not isinstance(report, ShardLost):
                self._tracker.take(report)
            elif self._replay:
                self._replay.shard_lost(report)
            if self._keeper and isinstance(report, Collected):
                self._keeper.collected(report.episodes)
            if self.listener:
                self.listener(report)
        self.progress.warmup_steps = self._earlier_warmup + self.runtime.limiter.warmup_transitions
        for notice in self._gateway.take_notices() if self._gateway else ():
            self._tracker.notice(notice)


def train(plan: Plan, started: float, callbacks: Sequence[Callback] = ()) -> dict[str, Any]:
    """Returns the summary and the `run_dir`. `started` is when the command began, by `time.monotonic`."""
    config = plan.config
    if config.run.resume and config.run.dir is None:
        raise UsageError("run.resume=true needs to know which run. Add run.dir=FOLDER.")
    location = locate(config.run.dir, f"{config.algo.name}_{config.env.id}")
    check_machine(plan := plan.with_settings({"run.dir": location}))
    with open_for_writing(location, config.run.resume) as folder:
        with open_session(folder, plan, started) as session, open_run(session) as run:
            session.tracker.callbacks = callbacks
            run.advance()
            run.finish()
        return folder.summary() | {"run_dir": location}


@contextmanager
def open_run(session: Session) -> Iterator[Run]:
    """Starts the session's run from what it has saved. If the block fails, the run saves what it can."""
    config = session.plan.config
    with _open_runtime(session.plan, session.folder) as (runtime, gateway):
        with session.stop.interrupting(lambda: runtime.in_environment):
            replay = start_runtime(runtime, session)
        run = Run(
            config.run, config.checkpoint, EvaluationRules.of(config), runtime, session, replay, gateway
        )
        try:
            yield run
        except (Exception, Interrupted):
            run.save_after_failure()
            raise


@contextmanager
def _open_runtime(plan: Plan, folder: RunFolder) -> Iterator[tuple[Runtime, "Gateway | None"]]:
    """Imports only the chosen runtime, so that inline runs need no Ray and a Ray driver needs no torch."""
    if plan.config.runtime.name == "inline":
        from paceline.platform.runtimes.inline import InlineRuntime

        with (
            open_gateway(plan, "127.0.0.1") as gateway,
            closing(InlineRuntime(plan, gateway.address if gateway else None)) as inline,
        ):
            yield inline, gateway
        return
    with ray_session(plan):
        from ray.util import get_node_ip_address

        from paceline.platform.runtimes.ray.runtime import RayRuntime

        try:
            with (
                open_gateway(plan, get_node_ip_address()) as gateway,
                closing(RayRuntime(plan, gateway.address if gateway else None)) as runtime,
            ):
                yield runtime, gateway
        except Exception as error:
            if not isinstance(error, UsageError):
                keep_logs(folder.path / "ray-logs")
            raise
