"""A hub's worker, which drives a run and exchanges its weights between episodes."""

import contextlib
import time
from collections.abc import Iterator
from concurrent.futures import Future

from paceline.core.data import INHERITED
from paceline.core.errors import RunError, UsageError
from paceline.core.reports import Collected, Notice, Trained, WorkerReport
from paceline.platform.hub import notes
from paceline.platform.hub.client import HubClient, Reassigned, Unreachable
from paceline.platform.hub.first_weights import shared_names
from paceline.platform.hub.wire import Arrays, Lineage, SyncHeader
from paceline.platform.storage.background import in_background
from paceline.platform.storage.bundles import BundleSeries
from paceline.platform.training.run import Run, Snapshot, open_run
from paceline.platform.training.session import Session

PATIENCE_SECONDS = 3.0
"""A worker waits this long at most for an episode's end, and goes this long at most unsaved or unheard."""
RETRY_SECONDS = 2.0


class HubWorker:
    """Uploads a run's weights to a hub between episodes, and has the run go on from the merge."""

    def __init__(self, session: Session, hub: HubClient, sender: SyncHeader, sync_seconds: float) -> None:
        """`sender` has the worker's name, its identity and the id of its assignment."""
        self.reassigned = False
        """Whether the run ended because the hub has another assignment."""
        self._session, self._hub, self._sync_seconds = session, hub, sync_seconds
        self._names = shared_names(session.plan.config.algo, session.plan.task)
        self._local_copy = BundleSeries(session.folder.path / "checkpoints", "shared")
        self._sender = sender.model_copy(update={"restarts": session.progress.resumes})
        self._unsent = SyncHeader()
        """What the hub has not been told yet, and which download the weights come from."""
        self._trained = self._has_downloaded = self._has_news = self._has_synced = False
        self._episode_ended = self._round_trained = self._alone = False
        self._search: Future[None] | None = None
        """The call that looks for an unreachable hub, in the background so that training need not wait."""
        self._synced = self._saved = self._called = time.monotonic()

    def work(self) -> None:
        """Trains until a limit, a signal or a failure, and then tells the hub which it was."""
        try:
            kept = self._read_local_copy()
            self._report()  # The first episodes need the hub's step for their curriculum.
            with open_run(self._session) as run:
                self._drive(run, kept)
        except Exception as error:
            self._sender.error = None if self._session.stop.signal_number else _reason(error)
            raise
        finally:
            # A refusal here would hide why the worker is ending.
            with contextlib.suppress(UsageError, Unreachable, Reassigned):
                if not self._search:
                    self._hub.leave(self._greeting())

    def _drive(self, run: Run, kept: Arrays | None) -> None:
        run.listener = self._count
        if kept:
            self._adopt(run, kept, run.progress.schedule_steps)
        # Work that the hub never got is uploaded first, because a download would overwrite it.
        self._sync(run)
        self._has_synced = False
        try:
            while run.advance(seconds=0):
                self._keep_in_touch(run)
            run.finish()
        finally:
            if self._has_news:
                self._save_local_copy(run)  # This comes first, because the hub may be slow to answer.
                with contextlib.suppress(UsageError):
                    self._exchange_weights(run)
                self._save_local_copy(run)

    def _keep_in_touch(self, run: Run) -> None:
        if self._sync_is_due() and not run.runtime.mid_work:
            self._sync(run)
        elif self._has_news and time.monotonic() - self._saved >= PATIENCE_SECONDS:
            self._save_local_copy(run)
        if self._search:
            self._go_on_searching(self._search)
        elif time.monotonic() - self._called >= PATIENCE_SECONDS:
            self._report()

    def _shared_arrays(self, run: Run) -> Arrays:
        tensors = run.snapshot().learner["tensors"]
        return {name: tensors[name] for name in self._names}

    def _adopt(self, run: Run, arrays: Arrays, env_steps: int) -> None:
        """Gives the run these networks, which act at random in a warm-up only if nobody has trained them."""
        learner = run.snapshot().learner
        learner |= {"tensors": learner["tensors"] | arrays, "fitted": True}
        run.adopt(Snapshot(learner | ({INHERITED: True} if self._trained else {}), env_steps))

    def _count(self, report: WorkerReport) -> None:
        if isinstance(report, Collected):
            notes.count_steps(self._unsent, report)
            self._has_news |= bool(report.steps)
            self._episode_ended |= bool(report.episodes)
        elif isinstance(report, Trained) and report.updates:
            notes.count_updates(self._unsent, report)
            self._trained = self._has_news = self._round_trained = True

    def _sync_is_due(self) -> bool:
        least = self._sync_seconds if self._has_synced else 0.0
        wait = max(least, 0.0 if self._episode_ended else PATIENCE_SECONDS)
        return self._has_news and time.monotonic() - self._synced >= wait

    def _sync(self, run: Run) -> None:
        if self._unsent.since and self._round_trained:
            self._unsent.since.rounds += min(1.0, time.monotonic() - self._synced)
        if not self._search:
            self._exchange_weights(run)
        self._save_local_copy(run)
        self._synced, self._has_synced = time.monotonic(), True
        self._episode_ended = self._round_trained = False

    def _read_local_copy(self) -> Arrays | None:
        if not (saved := self._local_copy.newest(self._say)):
            return None
        copy = saved.read("shared")
        self._trained, self._has_downloaded = copy["trained"], copy["has_downloaded"]
        self._sender.restarts, self._has_news = copy["restarts"] + 1, saved.manifest["unsent"]
        self._unsent = SyncHeader(**saved.manifest["note"])
        return copy["arrays"]

    def _save_local_copy(self, run: Run) -> None:
        copy = {
            "arrays": self._shared_arrays(run),
            "trained": self._trained,
            "has_downloaded": self._has_downloaded,
            "restarts": self._sender.restarts,
        }
        manifest = {"unsent": self._has_news, "note": self._unsent.model_dump(exclude_defaults=True)}
        try:
            self._local_copy.write(manifest, [("shared", copy)], keep=2)
        except OSError as error:  # The weights can still be uploaded to the hub.
            self._session.tracker.warn("local copy", f"cannot save the local copy ({error})")
        self._saved, self._sender.stored = time.monotonic(), run.runtime.status().stored

    def _greeting(self) -> SyncHeader:
        """Returns what every call tells the hub about this worker."""
        warnings = notes.sendable_warnings(self._session.tracker.warnings)
        return self._sender.model_copy(update={"warnings": warnings})

    def _exchange_weights(self, run: Run) -> None:
        arrays, unsent = self._shared_arrays(run), self._unsent
        with self._calling():
            # Weights that did not start from the hub's would only add noise to the target weights.
            if self._has_news and self._has_downloaded:
                notes.make_fit(unsent)
                greeting = self._greeting().model_dump(exclude_unset=True)
                self._hub.upload(arrays, unsent.model_copy(update=greeting))
                self._unsent = SyncHeader(version=unsent.version, base=unsent.base, since=unsent.since)
                self._has_news = False
            target, reply = self._hub.download(arrays, self._sender.assignment)
            self._has_downloaded, self._trained = True, self._trained or reply.inherited or reply.updates > 0
            self._adopt(run, target, reply.steps)
            run.progress.warm_started |= reply.inherited
            self._unsent.version, self._unsent.base, self._unsent.since = reply.version, reply.base, Lineage()
            if self._alone:
                self._say("The hub is back.")
            self._alone, self._search = False, None
            if reply.finished:
                self._end("The hub has reached its limit.")

    def _report(self) -> None:
        with self._calling():
            reply, progress = self._hub.report(self._greeting()), self._session.progress
            progress.adopted_steps = max(progress.adopted_steps, reply.steps - progress.env_steps)
            if reply.finished:
                self._end("The hub has reached its limit.")

    def _go_on_searching(self, search: Future[None]) -> None:
        if not search.done():
            return
        with self._calling():
            search.result()
            self._search, self._has_synced = None, False
            self._report()

    @contextlib.contextmanager
    def _calling(self) -> Iterator[None]:
        """Turns a call's failure into a search for the hub, or into the end of this assignment."""
        try:
            yield
        except Unreachable as error:
            if not self._alone:
                self._say(f"The hub is unreachable ({error}). Going on from the local copy.")
            self._alone, self._search = True, in_background(self._look_for_hub)
        except Reassigned:
            self.reassigned = True
            self._end("The hub has other settings or another run, so this worker joins it afresh.")
        self._called = time.monotonic()

    def _look_for_hub(self) -> None:
        time.sleep(RETRY_SECONDS)
        self._hub.check_assignment(self._sender.assignment)

    def _end(self, text: str) -> None:
        if not self._session.tracker.asked_to_end:
            self._session.tracker.asked_to_end = True
            self._say(text)

    def _say(self, text: str) -> None:
        self._session.tracker.notice(Notice(text))


def _reason(error: Exception) -> str:
    ours = isinstance(error, RunError | UsageError)
    return notes.one_line(str(error) if ours else f"{type(error).__name__}: {error}")
