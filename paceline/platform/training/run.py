"""One training run from start to end."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from typing import Any

from paceline.core.errors import Interrupted, UsageError
from paceline.core.reports import (
    Collected,
    Evaluated,
    Notice,
    Playing,
    Served,
    ShardLost,
    Trained,
    WorkerReport,
)
from paceline.platform.config.schema import CheckpointConfig, RunConfig
from paceline.platform.planning.plan import Plan
from paceline.platform.runtimes.base import Runtime
from paceline.platform.runtimes.ray.cluster import ray_session
from paceline.platform.runtimes.ray.embedded import keep_logs
from paceline.platform.storage.folder import RunFolder, locate, open_for_writing
from paceline.platform.tracking.tracker import Callback
from paceline.platform.training.checkpointer import Checkpointer
from paceline.platform.training.evaluation_schedule import EvaluationRules, EvaluationSchedule
from paceline.platform.training.machine_check import check_machine
from paceline.platform.training.opening import open_session
from paceline.platform.training.replay_files import ReplayFiles
from paceline.platform.training.replay_keeper import ReplayKeeper
from paceline.platform.training.resume import start_runtime
from paceline.platform.training.session import Session


class TrainingLoop:
    """Drives a runtime until a limit is reached, and then saves it and scores its best policy."""

    def __init__(
        self,
        limits: RunConfig,
        checkpoint: CheckpointConfig,
        runtime: Runtime,
        session: Session,
        schedule: EvaluationSchedule,
        replay_files: ReplayFiles | None,
    ) -> None:
        self._limits, self._runtime, self._session, self._schedule = limits, runtime, session, schedule
        self._progress, self._tracker = session.progress, session.tracker
        self._replay = ReplayKeeper(replay_files, session, checkpoint.replay) if replay_files else None
        self._checkpointer = Checkpointer(
            checkpoint.seconds, runtime, session, self._replay, lambda: self._log(runtime.take_reports())
        )
        self._earlier_warmup = session.progress.warmup_steps

    def run(self) -> None:
        try:
            with self._until_interrupted():
                self._train()
        except Exception:
            self._runtime.halt()
            self._checkpointer.save_after_failure()
            raise
        self._runtime.halt()
        self._tracker.training_ended()
        if not self._ends_early():
            self._tracker.health.check_rewards_vary()
        weights = self._checkpointer.save_finally(pause=lambda: self._advance(0))
        if weights and self._schedule.enabled and not self._called_off():
            self._schedule.conclude(weights)
            with self._until_interrupted():
                while self._schedule.busy and not self._called_off():
                    self._log(self._runtime.advance(self._progress.env_steps, 0))
                    if self._tracker.row_due:
                        self._tracker.keep_status_fresh(self._runtime.status())
            self._checkpointer.record_conclusion()
        if self._tracker.callback_error:
            raise self._tracker.callback_error

    def _train(self) -> None:
        while not self._ends_early() and self._tracker.seconds < (self._limits.seconds or math.inf):
            steps_wanted = self._steps_wanted()
            if steps_wanted <= 0 and self._runtime.settled:
                return
            self._advance(steps_wanted)
            self._session.watch_uploads()
            if self._replay:
                self._replay.tend()
            if not self._ends_early():
                if self._steps_wanted() > 0:  # Otherwise the last weights are about to be evaluated.
                    self._schedule.evaluate_if_due()
                self._checkpointer.save_if_due()

    def _steps_wanted(self) -> float:
        limits, progress = self._limits, self._progress
        if progress.episodes >= (limits.episodes or math.inf) or progress.updates >= (
            limits.updates or math.inf
        ):
            return 0
        return (limits.steps or math.inf) - progress.env_steps

    @contextmanager
    def _until_interrupted(self) -> Iterator[None]:
        with suppress(Interrupted), self._session.stop.interrupting(lambda: self._runtime.in_environment):
            yield

    def _ends_early(self) -> bool:
        return self._called_off() or self._schedule.reached_target or self._tracker.asked_to_end

    def _called_off(self) -> bool:
        return bool(self._session.stop.signal_number or self._tracker.callback_error)

    def _advance(self, steps_wanted: float) -> None:
        self._log(self._runtime.advance(self._progress.env_steps, steps_wanted))
        if self._tracker.row_due:
            self._tracker.write_row(self._runtime.status())

    def _log(self, reports: Iterable[WorkerReport]) -> None:
        tracker = self._tracker
        for report in reports:
            match report:
                case Collected():
                    tracker.collected(report)
                case Trained():
                    tracker.trained(report)
                case Served():
                    tracker.served(report)
                case Playing():
                    tracker.playing(report)
                case Evaluated():
                    self._schedule.evaluated(report)
                case Notice():
                    tracker.notice(report)
                case ShardLost() if self._replay:
                    self._replay.shard_lost(report)
        self._progress.warmup_steps = self._earlier_warmup + self._runtime.limiter.warmup_transitions


def train(plan: Plan, started: float, callbacks: Sequence[Callback] = ()) -> dict[str, Any]:
    """Trains, and returns the run's summary. `started` is when the command began, by `time.monotonic`."""
    config = plan.config
    if config.run.resume and config.run.dir is None:
        raise UsageError("run.resume=true needs to know which run. Add run.dir=FOLDER.")
    config.run.dir = locate(config.run.dir, f"{config.algo.name}_{config.env.id}")
    check_machine(plan)
    with open_for_writing(config.run.dir, config.run.resume) as folder:
        return train_in(folder, plan, started, callbacks=callbacks)


def train_in(
    folder: RunFolder,
    plan: Plan,
    started: float,
    prefix: str = "",
    open_runtime: Callable[[Session], AbstractContextManager[Runtime]] | None = None,
    callbacks: Sequence[Callback] = (),
) -> dict[str, Any]:
    """Trains in a folder that is already open, and returns the summary. `prefix` begins each printed line."""
    with (
        open_session(folder, plan, started, "learner", prefix) as session,
        open_runtime(session) if open_runtime else _open_runtime(plan, folder) as runtime,
    ):
        session.tracker.callbacks = callbacks
        with session.stop.interrupting(lambda: runtime.in_environment):
            config, replay_files = plan.config, start_runtime(plan, runtime, session)
        schedule = EvaluationSchedule(EvaluationRules.of(config), runtime, session)
        TrainingLoop(config.run, config.checkpoint, runtime, session, schedule, replay_files).run()
        # The summary is written early, because a process manager's SIGKILL may not wait for Ray and wandb to
        # close.
        session.write_summary()
    return folder.summary()


@contextmanager
def _open_runtime(plan: Plan, folder: RunFolder) -> Iterator[Runtime]:
    """Imports only the chosen runtime, so that inline runs need no Ray and a Ray driver needs no torch."""
    with ExitStack() as stack:
        runtime: Runtime
        if plan.config.runtime.name == "inline":
            from paceline.platform.runtimes.inline import InlineRuntime

            runtime = InlineRuntime(plan)
        else:
            stack.enter_context(ray_session(plan))
            stack.enter_context(_keeping_logs_of_a_failure(folder))
            from paceline.platform.runtimes.ray.runtime import RayRuntime

            runtime = RayRuntime(plan)
        yield stack.enter_context(closing(runtime))


@contextmanager
def _keeping_logs_of_a_failure(folder: RunFolder) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not isinstance(error, UsageError):
            keep_logs(folder.path / "ray-logs")
        raise
