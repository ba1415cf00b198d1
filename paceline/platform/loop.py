"""The training loop, the same on every runtime: advance, evaluate, log and save until a limit is reached."""

import math
from collections.abc import Iterable
from contextlib import suppress

from paceline.core.data import Weights
from paceline.core.reports import Collected, Evaluated, Notice, Report, Trained
from paceline.core.seeding import derive_seed
from paceline.platform.plan import Plan
from paceline.platform.runtimes.base import Runtime, WorkerLost
from paceline.platform.saver import Saver
from paceline.platform.session import Session


class Loop:
    """Drives one runtime through one command's training."""

    def __init__(self, plan: Plan, runtime: Runtime, session: Session) -> None:
        self._plan, self._runtime, self._session = plan, runtime, session
        self._progress, self._tracker = session.progress, session.tracker
        self._saver = Saver(plan, runtime, session, lambda: self._log(runtime.take_reports()))
        best = session.checkpoints.best()
        self._best_return = best.manifest["eval_return"] if best else -math.inf
        if best and self._reaches_target(session.progress.eval_return):  # A finished run was started again.
            self._saver.winner = Weights(**best.read("policy"))
        self._earlier_warmup = session.progress.warmup_steps

    def run(self) -> None:
        try:
            self._train()
        except Exception:
            self._runtime.halt()
            self._saver.save_after_failure()
            raise
        self._runtime.halt()
        weights = self._saver.save_finally(pause=lambda: self._advance(0))
        if weights and self._plan.config.eval.every and not self._interrupted():
            self._evaluate(weights)
            while self._runtime.evaluating and not self._interrupted():
                self._advance(0)
            self._saver.record_evaluation()
        if self._tracker.callback_error:
            raise self._tracker.callback_error

    def _train(self) -> None:
        limits, progress = self._plan.config.run, self._progress
        while not self._interrupted() and self._tracker.seconds < (limits.seconds or math.inf):
            steps_wanted = (limits.steps or math.inf) - progress.env_steps
            if progress.episodes >= (limits.episodes or math.inf):
                steps_wanted = 0
            if steps_wanted <= 0 and self._runtime.settled:
                return
            self._advance(steps_wanted)
            self._evaluate_if_due()
            self._session.watch_uploads()
            if not self._interrupted():
                self._saver.save_if_due()

    def _interrupted(self) -> bool:
        return bool(self._saver.winner or self._session.stop.signal_number or self._tracker.asked_to_end)

    def _advance(self, steps_wanted: float) -> None:
        self._log(self._runtime.advance(self._progress.env_steps, steps_wanted))
        if self._tracker.row_due:
            self._tracker.write_row(self._runtime.gauges())

    def _log(self, reports: Iterable[Report]) -> None:
        tracker = self._tracker
        for report in reports:
            match report:
                case Collected():
                    tracker.collected(report)
                case Trained():
                    tracker.trained(report)
                case Evaluated():
                    self._judge(report)
                case Notice():
                    tracker.notice(report)
        self._progress.warmup_steps = self._earlier_warmup + self._runtime.limiter.warmed_with

    def _evaluate_if_due(self) -> None:
        every, progress = self._plan.config.eval.every, self._progress
        due = every and progress.env_steps // every > progress.evaluated_at // every
        if due and progress.updates and not self._runtime.evaluating and not self._interrupted():
            with suppress(WorkerLost):
                self._evaluate(self._runtime.weights())

    def _evaluate(self, weights: Weights) -> None:
        steps = self._progress.evaluated_at = self._progress.env_steps
        self._runtime.evaluate(weights, derive_seed(self._plan.config.seed, "evaluation", steps))

    def _reaches_target(self, eval_return: float | None) -> bool:
        target = self._plan.config.run.target_return
        return target is not None and eval_return is not None and eval_return >= target

    def _judge(self, report: Evaluated) -> None:
        self._tracker.evaluated(report)
        if self._reaches_target(report.mean_return):
            self._saver.winner = report.weights
        if report.mean_return > self._best_return:
            try:
                self._session.checkpoints.save_best(self._plan, report.weights, report.mean_return)
                self._best_return = report.mean_return
            except OSError as error:
                self._tracker.warn("save", f"cannot save the best weights ({error})")
