"""Keeps a hub's folder in the form of a run's, so the dashboard, wandb and `paceline eval` work on it."""

import copy
import math
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

import numpy as np

from paceline.core.data import INHERITED, Weights
from paceline.core.errors import RunError
from paceline.core.reports import Collected, Episode, Evaluated, Notice, Trained
from paceline.platform.config.schema import RunConfig
from paceline.platform.hub.evaluation import TargetEvaluations
from paceline.platform.hub.members import Members
from paceline.platform.hub.target import TargetWeights
from paceline.platform.hub.wire import Arrays, SyncHeader
from paceline.platform.runtimes.factories import EvaluationFactory
from paceline.platform.training.evaluation_schedule import EvaluationRules, EvaluationSchedule
from paceline.platform.training.session import Session

TICK_SECONDS = 0.1
SAVE_SECONDS = 1.0
HEARTBEAT_SECONDS = 30.0
LEAVE_TIMEOUT_SECONDS = 60.0


class HubClosed(Exception):
    """The hub has saved for the last time, so a worker must keep its work for later."""


class HubService:
    """Merges and logs each upload, evaluates the target weights, and ends the hub at a limit.

    The web app's thread passes the workers' calls on, while the main thread is in `run`.
    """

    def __init__(
        self,
        limits: RunConfig,
        rules: EvaluationRules,
        evaluations: EvaluationFactory,
        keep_seconds: float,
        session: Session,
        target: TargetWeights,
    ) -> None:
        """A checkpoint is kept every `keep_seconds`. Those in between replace each other."""
        self._limits, self._keep_seconds = limits, keep_seconds
        self._session, self._target = session, target
        self._progress, self._tracker = session.progress, session.tracker
        self._members = Members(session.folder.path)
        self._evaluations = TargetEvaluations(evaluations, self._weights)
        self._schedule = EvaluationSchedule(rules, self._evaluations, session)
        self._lock = threading.Lock()
        self._unsaved = self._concluding = self._closed = False
        self._next_save = self._next_row = self._saved_at = 0.0
        self._next_kept = time.monotonic() + keep_seconds
        self._shown_present = 0
        self._closing_time = math.inf

    def download(self) -> bytes:
        with self._lock:
            return self._target.download(self._progress.env_steps)

    def upload(self, arrays: Arrays, header: SyncHeader, address: str) -> int:
        """Merges an upload, and returns the number of merges so far."""
        with self._hearing_from(header) as name:
            self._announce(self._members.heard(header, address))
            named = header if name == header.worker else header.model_copy(update={"worker": name})
            self._announce(self._target.merge(arrays, named))
            self._log_upload(named)
            self._check_limits()
            return self._target.version

    def report(self, header: SyncHeader, address: str) -> dict[str, bool | int]:
        with self._hearing_from(header):
            self._announce(self._members.heard(header, address))
            return {"finished": self._target.finished, "steps": self._progress.env_steps}

    def leave(self, header: SyncHeader, address: str) -> None:
        with self._hearing_from(header) as name:
            if self._members.left(header, address) and not header.error:
                self._announce(f"{name} stopped.")
            elif header.error:
                self._announce(f"worker {name} failed: {header.error}", warning=f"worker {name}")

    def run(self) -> None:
        """Evaluates and saves until a signal comes, or until a limit is reached and the score is known."""
        with closing(self._evaluations):
            try:
                while not self._session.stop.signal_number and self._tick():
                    self._save_if_due()
                    time.sleep(TICK_SECONDS)
            finally:
                with self._lock:
                    self._closed = True
                self.save()

    def save(self) -> None:
        with self._lock:
            self._write_row()
        self._write_checkpoint(interim=False)

    @contextmanager
    def _hearing_from(self, header: SyncHeader) -> Iterator[str]:
        """Yields the worker's name in the hub's list, and then passes its new warnings on."""
        with self._lock:
            if self._closed:
                raise HubClosed
            yield (name := self._members.name_of(header))
            for topic, text in header.warnings.items():
                if (own_topic := f"worker {name}: {topic}") not in self._tracker.warnings:
                    self._announce(f"worker {name} warns: {text}", warning=own_topic)

    def _announce(self, text: str | None, warning: str | None = None) -> None:
        if text:
            self._tracker.notice(Notice(text, warning=warning))
            self._next_row, self._unsaved = 0.0, True

    def _log_upload(self, header: SyncHeader) -> None:
        episodes, target = [Episode(*episode) for episode in header.episodes], self._target
        collected = Collected(0, steps=header.steps, episodes=episodes, busy_seconds=header.acting_seconds)
        self._progress.episodes += header.unlisted_episodes
        self._tracker.collected(collected, header.worker, lag=max(0, target.version - 1 - header.version))
        # Each worker is a learner too, so the share of time spent learning is their mean.
        busy_seconds = header.learning_seconds / max(1, len(self._members.present()))
        trained = Trained(target.updates, header.updates, header.metrics, busy_seconds=busy_seconds)
        self._tracker.trained(trained, watch_health=False)
        self._unsaved = True

    def _tick(self) -> bool:
        """Returns whether the hub goes on."""
        with self._lock:
            self._take_evaluation()
            self._check_limits()
            if not self._target.finished:
                self._schedule.evaluate_if_due()
                return True
            if self._schedule.busy:
                return True
            if self._concluding:
                return False
            if self._members.any_expected() and time.monotonic() < self._closing_time:
                return True
            self._concluding = True
            self._tracker.training_ended()
            if self._schedule.enabled:
                self._schedule.conclude(self._weights())
            return True

    def _take_evaluation(self) -> None:
        try:
            if isinstance(report := self._evaluations.take_report(), Evaluated):
                self._schedule.evaluated(report)
                self._unsaved = True
            else:
                self._tracker.playing(report)
        # A failure of the hub's own environment must not take the hub away from its workers.
        except Exception as error:
            self._schedule.give_up()
            self._tracker.playing(None)
            self._tracker.warn("evaluation", f"the hub cannot evaluate ({type(error).__name__}: {error})")
            self._unsaved = True

    def _check_limits(self) -> None:
        limits, progress = self._limits, self._progress
        if not self._target.finished and (
            self._schedule.reached_target
            or progress.env_steps >= (limits.steps or math.inf)
            or self._tracker.seconds >= (limits.seconds or math.inf)
        ):
            self._target.finish()
            self._closing_time = time.monotonic() + LEAVE_TIMEOUT_SECONDS
            self._announce("The run has reached its limit, so the workers are asked to stop.")

    def _save_if_due(self) -> None:
        if (now := time.monotonic()) < self._next_save:
            return
        self._next_save, interim = now + SAVE_SECONDS, now < self._next_kept
        try:
            # After a pause the weights are saved before the row too, or a kill would count the pause as lost.
            if self._unsaved and now - self._saved_at > 2 * SAVE_SECONDS:
                self._write_checkpoint(interim=True)
                self._unsaved = True
            self._write_row_if_due()
            if self._unsaved:
                self._write_checkpoint(interim)
            with self._lock:
                self._session.watch_uploads()
        except (OSError, RunError) as error:
            with self._lock:
                self._unsaved = True
                self._tracker.warn("save", f"cannot save the target weights ({error}); trying again")
            self._write_row_if_due()

    def _write_row_if_due(self) -> None:
        """Writes a row now and then even while no worker uploads, and as soon as one falls silent."""
        with self._lock:
            changed = len(self._members.present()) != self._shown_present
            if self._tracker.row_due or time.monotonic() >= self._next_row or changed:
                self._write_row()

    def _write_row(self) -> None:
        status = self._members.status()
        self._next_row, self._shown_present = time.monotonic() + HEARTBEAT_SECONDS, status.actors
        self._tracker.write_row(status)

    def _write_checkpoint(self, interim: bool) -> None:
        with self._lock:
            self._tracker.mark_logs()
            progress, state, policy = copy.deepcopy(self._progress), self._target.state(), self._weights()
            self._unsaved = False
        self._session.save(progress, {"hub": state}, policy, interim)  # Uploads go on while the disk works.
        self._session.folder.publish(logs=not interim)
        self._saved_at = time.monotonic()
        if not interim:
            self._next_kept = self._saved_at + self._keep_seconds

    def _weights(self) -> Weights:
        arrays = self._target.arrays.items()
        acting = {name.removeprefix("model."): array for name, array in arrays if name.startswith("model.")}
        acting |= {INHERITED: np.ones(())} if self._target.inherited else {}
        return Weights(acting, self._target.updates, self._progress.env_steps)
