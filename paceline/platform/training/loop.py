"""The training loop, the same on every runtime: advance, evaluate, log and save until a limit is reached."""

import math
from collections.abc import Iterable

from paceline.core.reports import Collected, Evaluated, Notice, Served, Trained, WorkerReport
from paceline.platform.config.schema import CheckpointConfig, RunConfig
from paceline.platform.runtimes.base import Runtime
from paceline.platform.training.checkpointer import Checkpointer
from paceline.platform.training.evaluation_schedule import EvaluationSchedule
from paceline.platform.training.replay_files import ReplayFiles
from paceline.platform.training.session import Session


class TrainingLoop:
    """Drives a runtime until a limit is reached, and then saves and evaluates the final weights."""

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
        self._checkpointer = Checkpointer(
            checkpoint, runtime, session, schedule, replay_files, lambda: self._log(runtime.take_reports())
        )
        self._earlier_warmup = session.progress.warmup_steps

    def run(self) -> None:
        try:
            self._train()
        except Exception:
            self._runtime.halt()
            self._checkpointer.save_after_failure()
            raise
        self._runtime.halt()
        if not self._interrupted():
            self._tracker.health.check_rewards_vary()
        weights = self._checkpointer.save_finally(pause=lambda: self._advance(0))
        if weights and self._schedule.enabled and not self._interrupted():
            self._schedule.evaluate(weights)
            self._await_evaluation()
            self._checkpointer.record_evaluation()
            if weights.version and not self._interrupted():
                self._schedule.evaluate_random_policy()
                self._await_evaluation()
        if self._tracker.callback_error:
            raise self._tracker.callback_error

    def _train(self) -> None:
        limits, progress = self._limits, self._progress
        while not self._interrupted() and self._tracker.seconds < (limits.seconds or math.inf):
            steps_wanted = (limits.steps or math.inf) - progress.env_steps
            if progress.episodes >= (limits.episodes or math.inf) or progress.updates >= (
                limits.updates or math.inf
            ):
                steps_wanted = 0
            if steps_wanted <= 0 and self._runtime.settled:
                return
            self._advance(steps_wanted)
            self._session.watch_uploads()
            if not self._interrupted():
                self._schedule.evaluate_if_due()
                self._checkpointer.save_if_due()

    def _await_evaluation(self) -> None:
        while self._runtime.evaluating and not self._interrupted():
            self._advance(0)

    def _interrupted(self) -> bool:
        return bool(
            self._schedule.winning_weights or self._session.stop.signal_number or self._tracker.asked_to_end
        )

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
                case Evaluated():
                    self._schedule.evaluated(report)
                case Notice():
                    tracker.notice(report)
        self._progress.warmup_steps = self._earlier_warmup + self._runtime.limiter.warmup_transitions
