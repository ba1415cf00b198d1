"""The training loop, the same on every runtime: advance, evaluate, log and save until a limit is reached."""

import math
import time

from paceline.core.data import Weights
from paceline.core.errors import RunError
from paceline.core.reports import Collected, Evaluated, Notice, Trained
from paceline.core.seeding import derive_seed
from paceline.platform.plan import Plan
from paceline.platform.runtimes.base import Runtime, WorkerLost
from paceline.platform.session import Session

RETRY_SAVE_SECONDS = 10.0


class Loop:
    def __init__(self, plan: Plan, runtime: Runtime, session: Session) -> None:
        self._plan, self._runtime = plan, runtime
        self._folder, self._checkpoints = session.folder, session.checkpoints
        self._progress, self._tracker, self._stop = session.progress, session.tracker, session.stop
        best = session.checkpoints.best()
        self._best_return = best.manifest["eval_return"] if best else -math.inf
        self._winner: Weights | None = None
        if best and self._reaches_target(session.progress.eval_return):  # a finished run, started again
            self._winner = Weights(**best.read("policy"))
        self._earlier_warmup = session.progress.warmup_steps
        self._next_save = time.monotonic() + plan.config.checkpoint.seconds

    def run(self) -> None:
        limits, runtime, progress = self._plan.config.run, self._runtime, self._progress
        while not self._interrupted():
            steps_wanted = (limits.steps or math.inf) - progress.env_steps
            if progress.episodes >= (limits.episodes or math.inf):
                steps_wanted = 0
            if self._tracker.seconds >= (limits.seconds or math.inf) or (
                steps_wanted <= 0 and runtime.settled
            ):
                break
            self._advance(steps_wanted)
            self._evaluate_if_due()
            if time.monotonic() >= self._next_save and not self._interrupted():
                self._save_periodically()
        self._evaluate_final_weights()
        self._save_finally()
        if self._tracker.callback_error:
            raise self._tracker.callback_error

    def _interrupted(self) -> bool:
        return self._winner is not None or self._stop.signal_number is not None or self._tracker.asked_to_end

    def _advance(self, steps_wanted: float) -> None:
        tracker = self._tracker
        for report in self._runtime.advance(self._progress.env_steps, steps_wanted):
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
        if tracker.row_due:
            tracker.write_row(self._runtime.gauges())

    def _evaluate_if_due(self) -> None:
        every, progress = self._plan.config.eval.every, self._progress
        due = every and progress.env_steps // every > progress.evaluated_at // every
        if due and progress.updates and not self._runtime.evaluating and not self._interrupted():
            self._begin_evaluation()

    def _begin_evaluation(self) -> bool:
        progress = self._progress
        try:
            weights = self._runtime.weights()
        except WorkerLost:
            return False
        progress.evaluated_at = progress.env_steps
        self._runtime.evaluate(weights, derive_seed(self._plan.config.seed, "evaluation", progress.env_steps))
        return True

    def _evaluate_final_weights(self) -> None:
        if self._plan.config.eval.every is None:
            return
        while not self._interrupted() and not self._begin_evaluation():
            self._advance(0)
        while not self._interrupted() and self._runtime.evaluating:
            self._advance(0)

    def _reaches_target(self, eval_return: float | None) -> bool:
        target = self._plan.config.run.target_return
        return target is not None and eval_return is not None and eval_return >= target

    def _judge(self, report: Evaluated) -> None:
        self._tracker.evaluated(report)
        if self._reaches_target(report.mean_return):
            self._winner = report.weights
        if report.mean_return > self._best_return:
            try:
                self._checkpoints.save_best(self._plan, report.weights, report.mean_return)
                self._best_return = report.mean_return
            except OSError as error:
                self._tracker.warn("save", f"cannot save the best weights ({error})")

    def _save(self) -> None:
        plan, runtime = self._plan, self._runtime
        # The learner has moved on since the weights that reached the target, and not always for the better.
        state, weights = runtime.state(), self._winner or runtime.weights()
        self._progress.updates = state["learner"]["updates"]
        self._tracker.write_row(runtime.gauges())
        self._tracker.mark_logs()
        self._checkpoints.save(plan, self._progress, state, weights)
        self._folder.publish()
        if plan.config.checkpoint.replay and plan.replay_needs:
            self._checkpoints.save_replay(plan, runtime, self._progress.env_steps)
            self._folder.publish()

    def _save_periodically(self) -> None:
        wait = self._plan.config.checkpoint.seconds
        try:
            self._save()
        except WorkerLost:
            wait = min(wait, RETRY_SAVE_SECONDS)
        except OSError as error:
            wait = min(wait, RETRY_SAVE_SECONDS)
            self._tracker.warn(
                "save", f"cannot save a checkpoint ({error}); training goes on and will try again"
            )
        self._next_save = time.monotonic() + wait

    def _save_finally(self) -> None:
        while True:
            try:
                return self._save()
            except OSError as error:
                raise RunError(
                    f"Cannot save the last checkpoint: {error}. The one before it is intact."
                ) from error
            except WorkerLost as error:
                if self._stop.signal_number is not None:
                    return self._tracker.warn("stop", f"nothing new was saved, because {error}")
                self._advance(0)
