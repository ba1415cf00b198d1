"""Keeps replay from being lost: saves it as often as time allows, and refills a shard that was replaced."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from paceline.core.errors import UsageError
from paceline.core.reports import Notice, ShardLost
from paceline.platform.runtimes.base import WorkerLost
from paceline.platform.storage.background import in_background
from paceline.platform.training.replay_files import ReplayFiles
from paceline.platform.training.session import Session

SAVING_SHARE = 0.03
RETRY_SECONDS = 300.0


class ReplayKeeper:
    """Saves and reloads in the background, one at a time. It never saves while a shard awaits its reload."""

    def __init__(self, files: ReplayFiles, session: Session, saves: bool) -> None:
        self._files, self._session, self._saves = files, session, saves
        self._save: Future[None] | None = None
        self._reload: Future[int] | None = None
        self._emptied: set[int] = set()
        self._missing = self._upload = 0
        self._began: float | None = None
        self._due = 0.0

    def shard_lost(self, report: ShardLost) -> None:
        self._emptied.add(report.shard)
        self._missing += report.transitions

    def tend(self) -> None:
        """Takes note of a save or a reload that has ended, and begins a reload that is needed."""
        if self._save and self._save.done():
            self._finish_save()
        uploader = self._session.folder.uploader
        if self._began and not self._save and not (uploader and uploader.completed < self._upload):
            self._due = max(self._due, self._began + (time.monotonic() - self._began) / SAVING_SHARE)
            self._began = None
        if self._reload and self._reload.done():
            self._finish_reload()
        if not (self._save or self._reload) and (ready := list(filter(self._files.is_up, self._emptied))):
            self._emptied.remove(ready[0])
            self._reload = in_background(partial(self._files.reload, self._session.checkpoints, ready[0]))

    def begin_save_if_due(self) -> None:
        if self._saves and time.monotonic() >= self._due and not (self._began or self._busy):
            self._begin_save()

    def save_finally(self, pause: Callable[[], None]) -> None:
        """Saves what the shards hold. After a signal, a shard that is down leaves the earlier copy."""
        while self._saves:
            if under_way := self._save or self._reload:
                under_way.exception()  # This waits for its end.
                self.tend()
            elif not self._emptied:
                self._begin_save()
                if self._finish_save():
                    return
                pause()
            elif self._session.stop.signal_number:
                return self._session.tracker.warn("stop", "a shard is down, so replay is not saved again")
            else:
                pause()
                self.tend()

    @property
    def _busy(self) -> bool:
        return bool(self._save or self._reload or self._emptied)

    def _begin_save(self) -> None:
        session, self._began = self._session, time.monotonic()
        self._save = self._files.begin_save(session.checkpoints.replays, session.progress.env_steps)
        session.replay_save = self._save

    def _finish_save(self) -> bool:
        """Waits for the save. Returns False if a shard was lost meanwhile, so that a retry can succeed."""
        save, self._save = self._save, None
        assert save
        try:
            save.result()
        except WorkerLost:
            return False
        except OSError as error:
            self._due = time.monotonic() + RETRY_SECONDS
            text = f"cannot save replay ({error}). Make room for run.dir, or set checkpoint.replay=false"
            self._session.tracker.warn("replay", text)
        else:
            self._upload = self._session.folder.publish(logs=False)
        return True

    def _finish_reload(self) -> None:
        reload, self._reload = self._reload, None
        assert reload
        try:
            count = reload.result()
        except WorkerLost:  # The shard's next loss is reported, and brings another reload.
            return
        except (OSError, UsageError) as error:
            return self._session.tracker.warn("replay", f"cannot refill a shard ({error})")
        found = min(count, self._missing)
        self._missing = self._missing - found if self._emptied else 0
        if count:
            text = f"Refilled the new shard with {count:,} transitions from the saved replay."
            self._session.tracker.notice(Notice(text, lost=-found))
