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
    """An inline runtime that uploads its weights to a hub between episodes, and goes on from the merge."""

    def __init__(self, plan: Plan, hub: HubClient, name: str, folder: Path, sync_seconds: float) -> None:
        super().__init__(plan)
        self.hub_finished = False
        """Whether the hub has reached a limit."""
        self._hub = hub
        self._sync_seconds = sync_seconds
        self._local_copy = BundleSeries(folder / "checkpoints", "shared")
        self._header = SyncHeader(worker=name, restarts=plan.resumes)
        self._trained = self._has_downloaded = False
        self._next_sync = self._next_attempt = self._retry_seconds = 0.0

    def start(self, state: State | None, env_steps: int) -> None:
        super().start(state, env_steps)
        if saved := self._local_copy.newest(lambda text: self._reports.append(Notice(text))):
            copy = saved.read("shared")
            self._trainer.learner.load_shared(copy["arrays"])
            self._trained, self._header.restarts = copy["trained"], copy["restarts"] + 1
            self._has_downloaded = copy["has_downloaded"]
        # Work that the hub never got is uploaded first, because a download would overwrite it.
        self._exchange_weights(upload=bool(saved and saved.manifest["unsent"]))

    def advance(self, env_steps: int, steps_wanted: float) -> list[WorkerReport]:
        reports = super().advance(env_steps, steps_wanted)
        for report in reports:
            self._count(report)
        if self._episode_ended(reports) and time.monotonic() >= self._next_sync:
            self._sync()
        return reports

    def weights(self) -> Weights:
        """Returns the weights, as version 0 (which acts at random) only until any worker has trained them."""
        weights = super().weights()
        if not self._path.warms_up:
            return weights
        return weights._replace(version=max(1, weights.version) if self._trained else 0)

    def close(self) -> None:
        """Uploads any unsent work and leaves the hub, whether a limit, a signal or a crash ended the run."""
        try:
            if self._header.steps:
                self._next_attempt = 0.0
                with contextlib.suppress(UsageError):  # A refusal here would hide why the worker is ending.
                    self._sync()
            if self._has_downloaded and not self._retry_seconds:
                with contextlib.suppress(Unreachable, UsageError):
                    self._hub.leave(self._header.worker)
        finally:
            super().close()

    @staticmethod
    def _episode_ended(reports: list[WorkerReport]) -> bool:
        return any(isinstance(report, Collected) and report.episodes for report in reports)

    def _count(self, report: WorkerReport) -> None:
        header = self._header
        if isinstance(report, Collected):
            header.steps += report.steps
            header.acting_seconds += report.busy_seconds
            header.episodes = [*header.episodes, *((e.score, e.length) for e in report.episodes)][
                -MAX_EPISODES:
            ]
        elif isinstance(report, Trained) and report.updates:
            self._trained = True
            header.updates += report.updates
            header.learning_seconds += report.busy_seconds
            share = report.updates / header.updates
            for name, value in report.metrics.items():
                if math.isfinite(value):
                    header.metrics = {
                        **header.metrics,
                        name: share * value + (1 - share) * header.metrics.get(name, value),
                    }

    def _sync(self) -> None:
        self._save_local_copy(unsent=True)
        if time.monotonic() >= self._next_attempt and self._exchange_weights(upload=True):
            self._save_local_copy(unsent=False)
        self._next_sync = time.monotonic() + self._sync_seconds

    def _save_local_copy(self, unsent: bool) -> None:
        copy = {
            "arrays": self._trainer.learner.shared_arrays(),
            "trained": self._trained,
            "has_downloaded": self._has_downloaded,
            "restarts": self._header.restarts,
        }
        try:
            self._local_copy.write({"unsent": unsent}, [("shared", copy)], keep=2)
        except OSError as error:  # The weights can still be uploaded to the hub.
            self._reports.append(Notice(f"cannot save the local copy ({error}).", warning="local copy"))

    def _exchange_weights(self, upload: bool) -> bool:
        learner, header = self._trainer.learner, self._header
        try:
            arrays = learner.shared_arrays()
            # Weights that did not start from the hub's would only add noise to the target weights.
            if upload and self._has_downloaded:
                header.stored = self.status().stored
                self._hub.upload(arrays, header)
                self._header = SyncHeader(
                    worker=header.worker, restarts=header.restarts, version=header.version
                )
            target, reply = self._hub.download(arrays)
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
        if reply.finished and not self.hub_finished:
            self._reports.append(Notice("The hub has reached its limit."))
        self.hub_finished = reply.finished
        learner.load_shared(target)
        self._has_downloaded = True
        self._header.version, self._trained = reply.version, self._trained or reply.updates > 0
        return True
