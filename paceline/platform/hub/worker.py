"""A hub's worker: the inline runtime, exchanging weights between episodes."""

import contextlib
import math
import time
from pathlib import Path

from paceline.core.data import State, Weights
from paceline.core.errors import UsageError
from paceline.core.reports import Collected, Notice, Trained, WorkerReport
from paceline.platform.hub.client import HubClient, Unreachable
from paceline.platform.planning.plan import Plan
from paceline.platform.runtimes.inline import InlineRuntime
from paceline.platform.storage.bundles import BundleSeries
from paceline.web.wire import MAX_EPISODES, SyncHeader

MAX_RETRY_SECONDS = 30.0


class JoinedRuntime(InlineRuntime):
    def __init__(self, plan: Plan, hub: HubClient, name: str, folder: Path, sync_seconds: float) -> None:
        super().__init__(plan)
        self.dismissed = False
        """Whether the hub has reached a limit."""
        self._hub = hub
        self._sync_seconds = sync_seconds
        self._local_copy = BundleSeries(folder / "checkpoints", "shared")
        self._note = SyncHeader(worker=name, restarts=plan.resumes)
        self._trained = self._has_downloaded = False
        self._next_sync = self._next_attempt = self._retry_seconds = 0.0

    def start(self, state: State | None, env_steps: int) -> None:
        super().start(state, env_steps)
        if saved := self._local_copy.newest(lambda text: self._reports.append(Notice(text))):
            copy = saved.read("shared")
            self._trainer.learner.load_shared(copy["arrays"])
            self._trained, self._note.restarts = copy["trained"], copy["restarts"] + 1
            self._has_downloaded = copy["has_downloaded"]
        # Work that the hub never got would be overwritten by a download.
        self._trade(upload=bool(saved and saved.manifest["unsent"]))

    def advance(self, env_steps: int, steps_wanted: float) -> list[WorkerReport]:
        reports = super().advance(env_steps, steps_wanted)
        for report in reports:
            self._count(report)
        if self._episode_ended(reports) and time.monotonic() >= self._next_sync:
            self._sync()
        return reports

    def weights(self) -> Weights:
        """Version 0 makes a policy act at random, which is right only until someone has trained it."""
        weights = super().weights()
        if not self._plan.replay_needs:
            return weights
        return weights._replace(version=max(1, weights.version) if self._trained else 0)

    def close(self) -> None:
        """After a limit, a signal or a crash alike."""
        try:
            if self._note.steps:
                self._next_attempt = 0.0
                with contextlib.suppress(UsageError):  # it would hide why the worker is ending
                    self._sync()
            if self._has_downloaded and not self._retry_seconds:
                with contextlib.suppress(Unreachable, UsageError):  # The first release has no such route.
                    self._hub.leave(self._note.worker)
        finally:
            super().close()

    @staticmethod
    def _episode_ended(reports: list[WorkerReport]) -> bool:
        return any(isinstance(report, Collected) and report.episodes for report in reports)

    def _count(self, report: WorkerReport) -> None:
        note = self._note
        if isinstance(report, Collected):
            note.steps += report.steps
            note.acting_seconds += report.busy_seconds
            note.episodes = [*note.episodes, *((e.score, e.length) for e in report.episodes)][-MAX_EPISODES:]
        elif isinstance(report, Trained) and report.updates:
            self._trained = True
            note.updates += report.updates
            note.learning_seconds += report.busy_seconds
            share = report.updates / note.updates
            for name, value in report.metrics.items():
                if math.isfinite(value):
                    note.metrics = {
                        **note.metrics,
                        name: share * value + (1 - share) * note.metrics.get(name, value),
                    }

    def _sync(self) -> None:
        self._save_local_copy(unsent=True)
        if time.monotonic() >= self._next_attempt and self._trade(upload=True):
            self._save_local_copy(unsent=False)
        self._next_sync = time.monotonic() + self._sync_seconds

    def _save_local_copy(self, unsent: bool) -> None:
        copy = {
            "arrays": self._trainer.learner.shared_arrays(),
            "trained": self._trained,
            "has_downloaded": self._has_downloaded,
            "restarts": self._note.restarts,
        }
        try:
            self._local_copy.write({"unsent": unsent}, [("shared", copy)], keep=2)
        except OSError as error:  # the hub can still have them
            self._reports.append(Notice(f"cannot save the local copy ({error}).", warning="local copy"))

    def _trade(self, upload: bool) -> bool:
        learner, note = self._trainer.learner, self._note
        try:
            arrays = learner.shared_arrays()
            if (
                upload and self._has_downloaded
            ):  # weights of another descent would only be noise in the target
                note.stored = self.status().stored
                self._hub.upload(arrays, note)
                self._note = SyncHeader(worker=note.worker, restarts=note.restarts, version=note.version)
            target, about = self._hub.download(arrays)
        except Unreachable as error:
            if not self._retry_seconds:
                self._reports.append(
                    Notice(f"The hub is unreachable ({error}). Going on from the local copy.")
                )
            self._retry_seconds = min(MAX_RETRY_SECONDS, max(1.0, 1.5 * self._retry_seconds))
            self._next_attempt = time.monotonic() + self._retry_seconds
            return False
        if self._retry_seconds:
            self._reports.append(Notice("The hub is back."))
        self._retry_seconds = 0.0
        if about.finished and not self.dismissed:
            self._reports.append(Notice("The hub has reached its limit."))
        self.dismissed = about.finished
        learner.load_shared(target)
        self._has_downloaded = True
        self._note.version, self._trained = about.version, self._trained or about.updates > 0
        return True
