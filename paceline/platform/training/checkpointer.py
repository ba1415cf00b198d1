"""When and how a training run writes its checkpoints."""

import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import replace

import numpy as np

from paceline.core.data import Weights
from paceline.core.errors import RunError
from paceline.platform.config.schema import CheckpointConfig
from paceline.platform.runtimes.base import Runtime, WorkerLost
from paceline.platform.training.evaluation_schedule import EvaluationSchedule
from paceline.platform.training.replay_files import ReplayFiles
from paceline.platform.training.session import Session

RETRY_SECONDS = 10.0


class Checkpointer:
    """Saves the learner at once, and replay in the background."""

    def __init__(
        self,
        settings: CheckpointConfig,
        runtime: Runtime,
        session: Session,
        schedule: EvaluationSchedule,
        replay_files: ReplayFiles | None,
        log_reports: Callable[[], None],
    ) -> None:
        """`log_reports` logs the reports that have arrived, so that the saved counters fit the learner."""
        self._runtime, self._session, self._schedule, self._log_reports = (
            runtime,
            session,
            schedule,
            log_reports,
        )
        self._replay_files = replay_files if settings.replay else None
        self._interval = settings.seconds
        self._due = time.monotonic() + self._interval
        self._replay_save: Future[None] | None = None
        self._saved_policy: Weights | None = None

    def save_if_due(self) -> None:
        """Saves a checkpoint if one is due. After a failure, it warns and tries again soon."""
        try:
            if self._replay_save and self._replay_save.done():
                self._finish_replay_save()
            if time.monotonic() >= self._due and not self._replay_save:
                self._save_learner()
                self._begin_replay_save()
                self._due = time.monotonic() + self._interval
        except (WorkerLost, OSError) as error:
            self._due = time.monotonic() + min(self._interval, RETRY_SECONDS)
            if isinstance(error, OSError):
                text = f"cannot save a checkpoint ({error}); training goes on and will try again"
                self._session.tracker.warn("save", text)

    def save_finally(self, pause: Callable[[], None]) -> Weights | None:
        """Saves the last checkpoint, and returns the policy in it.

        While a worker is being replaced, this calls `pause` and tries again. After a signal there is no time
        for that, and it returns None.
        """
        while True:
            try:
                self._save_all()
                return self._saved_policy
            except OSError as error:
                raise RunError(
                    f"Cannot save the last checkpoint: {error}. Any earlier one is intact. "
                    "Make room for run.dir, and add run.resume=true to go on."
                ) from error
            except WorkerLost as error:
                if self._session.stop.signal_number is not None:
                    self._session.tracker.warn("stop", f"not everything was saved, because {error}")
                    return None
                pause()

    def save_after_failure(self) -> None:
        """Saves what it can and never raises, because the run's own error is the one to report."""
        try:
            if self._session.progress.updates:
                self._save_all()
        except Exception as error:
            self._session.tracker.warn("failure", f"not everything was saved before the failure ({error})")

    def record_evaluation(self) -> None:
        """Adds the final evaluation to the last checkpoint. No training may have happened since that one."""
        session = self._session
        try:
            if self._schedule.winning_weights and self._schedule.winning_weights is not self._saved_policy:
                self._save_learner()
            else:
                session.tracker.mark_logs()
                session.checkpoints.amend_progress(session.progress)
        except (WorkerLost, OSError) as error:
            session.tracker.warn("evaluation", f"the checkpoint lacks the last evaluation ({error})")

    def _save_all(self) -> None:
        self._save_learner()  # The learner comes first, because a stop may leave little time.
        if self._replay_save:
            wait([self._replay_save])
        self._begin_replay_save()
        self._finish_replay_save()

    def _save_learner(self) -> None:
        session, (state, weights) = self._session, self._runtime.snapshot()
        if not all(np.isfinite(array).all() for array in weights.arrays.values()):
            raise RunError(
                "The learner's weights are no longer finite, so they are not saved. Lower algo.lr."
            )
        self._log_reports()
        # Weights that reached the target return are preferred, because the learner's later ones may be worse.
        self._saved_policy = self._schedule.winning_weights or weights
        session.tracker.write_row(self._runtime.status())
        session.tracker.mark_logs()
        progress = replace(session.progress, updates=state["learner"]["updates"])
        session.save(progress, state, self._saved_policy)
        session.folder.publish()

    def _begin_replay_save(self) -> None:
        session, self._replay_save = self._session, None
        if self._replay_files:
            series = session.checkpoints.replays
            self._replay_save = self._replay_files.begin_save(series, session.progress.env_steps)

    def _finish_replay_save(self) -> None:
        replay_save, self._replay_save = self._replay_save, None
        if replay_save:
            replay_save.result()
            self._session.folder.publish()
