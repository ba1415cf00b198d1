"""When and how a training run writes its checkpoints."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from paceline.core.data import State, Weights
from paceline.core.errors import RunError
from paceline.core.reports import Notice
from paceline.platform.runtimes.base import Runtime, WorkerLost
from paceline.platform.training.replay_keeper import ReplayKeeper
from paceline.platform.training.session import Session

INTERIM_SECONDS = 2.5
SAVING_SHARE = 0.1  # On a slow disk, interim checkpoints come more seldom than to take more of the time.
RETRY_SECONDS = 10.0
STOPPING_SECONDS = 30.0


class Checkpointer:
    """Keeps a checkpoint every `seconds`, and between those saves interim ones that replace each other."""

    def __init__(
        self,
        seconds: float,
        runtime: Runtime,
        session: Session,
        replay: ReplayKeeper | None,
        log_reports: Callable[[], None],
    ) -> None:
        """`log_reports` logs the reports that have arrived, so that the saved counters fit the learner."""
        self._runtime, self._session, self._replay, self._log_reports = runtime, session, replay, log_reports
        self._interval = seconds
        self._kept_due = time.monotonic() + seconds
        self._due = time.monotonic() + min(seconds, INTERIM_SECONDS)

    def save_if_due(self) -> None:
        """Saves a checkpoint if one is due. After a failure, it warns and tries again soon."""
        started = time.monotonic()
        if started < self._due or not self._session.progress.step:
            return
        if not (snapshot := self._runtime.recent_snapshot()):
            return
        try:
            self._save(*snapshot, interim=started < self._kept_due)
        except OSError as error:
            self._due = time.monotonic() + min(self._interval, RETRY_SECONDS)
            text = f"cannot save a checkpoint ({error}); training goes on and will try again"
            self._session.tracker.warn("save", text)
            return
        if started >= self._kept_due:
            self._kept_due = time.monotonic() + self._interval
        pause = max(INTERIM_SECONDS, (time.monotonic() - started) / SAVING_SHARE)
        self._due = min(self._kept_due, started + pause)
        if self._replay:
            self._replay.begin_save_if_due()

    def save_finally(self, pause: Callable[[], None]) -> Weights | None:
        """Saves the last checkpoint and replay, and returns the weights, or None if no learner ever started.

        While a worker is busy or being replaced, this calls `pause` and tries again.
        """
        try:
            if snapshot := self._last_snapshot(pause):
                self._save(*snapshot, interim=False)
        except OSError as error:
            raise RunError(
                f"Cannot save the last checkpoint: {error}. Any earlier one is intact. "
                "Make room for run.dir, and add run.resume=true to go on."
            ) from error
        if snapshot and self._replay:
            self._replay.save_finally(pause)
        return snapshot[1] if snapshot else None

    def save_after_failure(self) -> None:
        """Saves what it can and never raises, because the run's own error is the one to report."""
        deadline = time.monotonic() + STOPPING_SECONDS

        def pause() -> None:
            if time.monotonic() > deadline:
                raise TimeoutError("a worker does not answer")
            time.sleep(0.1)
            self._log_reports()

        try:
            if self._session.progress.step and (snapshot := self._last_snapshot(pause)):
                self._save(*snapshot, interim=False)
                deadline = 0.0  # No shard is replaced after a failure.
                if self._replay:
                    self._replay.save_finally(pause)
        except Exception as error:
            self._session.tracker.warn("failure", f"not everything was saved before the failure ({error})")

    def record_conclusion(self) -> None:
        """Adds the last evaluations to the last checkpoint. No training may have happened since that one."""
        try:
            self._session.amend_progress()
        except OSError as error:
            self._session.tracker.warn("evaluation", f"the checkpoint lacks the last evaluation ({error})")

    def _last_snapshot(self, pause: Callable[[], None]) -> tuple[State, Weights] | None:
        session, saved = self._session, None
        while True:
            try:
                return self._runtime.snapshot()
            except WorkerLost:
                recent = self._runtime.recent_snapshot()
            if session.stop.signal_number and (not recent or session.stop.seconds > STOPPING_SECONDS):
                break
            if recent and not saved:  # A SIGKILL may not wait for the learner.
                self._save(*(saved := recent), interim=True)
            pause()
        if recent:
            lost, session.progress.updates = session.progress.updates - recent[1].version, recent[1].version
            text = (
                f"the learner did not answer within {STOPPING_SECONDS:g} s, so the update under way is lost"
            )
            text += f", with {lost:,} before it." if lost else "."
            session.tracker.notice(Notice(text, warning="stop", lost_updates=lost))
        return recent

    def _save(self, state: State, weights: Weights, interim: bool) -> None:
        if not all(np.isfinite(array).all() for array in weights.arrays.values()):
            raise RunError(
                "The learner's weights are no longer finite, so they are not saved. Lower algo.lr."
            )
        session = self._session
        self._log_reports()
        status = self._runtime.status()
        session.progress.stored = status.stored
        if not interim:
            session.tracker.write_row(status)
        session.tracker.mark_logs()
        session.save(replace(session.progress, updates=state["learner"]["updates"]), state, weights, interim)
        session.folder.publish(logs=not interim)
