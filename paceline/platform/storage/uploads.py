"""Uploads a run's working copy in the background, so that a slow or absent object store delays nothing."""

import threading
import time

from paceline.core.errors import RunError
from paceline.platform.storage.remote import RemoteFolder

RETRY_SECONDS = 5.0
SILENT_SECONDS = 30.0


class BackgroundUpload:
    """A thread that uploads a working copy on request, and retries an upload that fails.

    Requests that arrive during an upload are served together by the next upload.
    """

    def __init__(self, remote: RemoteFolder) -> None:
        self._remote = remote
        self._changed = threading.Condition()
        self._skip: tuple[str, ...] = ()
        self.requested = self._begun = self._attempted = self.completed = 0
        self._error: OSError | RunError | None = None
        self._waiting_since: float | None = None
        self._closed = False
        threading.Thread(target=self._keep_uploading, name="uploads", daemon=True).start()

    @property
    def is_current(self) -> bool:
        return self.completed == self.requested

    def request(self, skip: tuple[str, ...]) -> int:
        """Asks for an upload of the files that start with no prefix in `skip`, and returns its number."""
        with self._changed:
            # An earlier request's files must not be left behind.
            if self._begun < self.requested or self._error:
                skip = tuple(prefix for prefix in skip if prefix in self._skip)
            self.requested, self._skip = self.requested + 1, skip
            self._changed.notify_all()
            return self.requested

    def trouble(self) -> str | None:
        """Returns why uploads are behind, or None. Raises `RunError` if another run took over the folder."""
        if isinstance(self._error, RunError):
            raise self._error
        if self._error:
            return str(self._error)
        return self._silence(self._remote.answered) if not self.is_current else None

    def wait(self) -> None:
        """Waits until the last request is served, for as long as the object store keeps answering."""
        self._waiting_since = self._waiting_since or time.monotonic()
        with self._changed:
            while self._attempted < self.requested:
                if silence := self._silence(max(self._waiting_since, self._remote.answered)):
                    raise OSError(silence)
                self._changed.wait(0.5)
            if self._error:
                raise self._error

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _silence(self, since: float) -> str | None:
        silent = time.monotonic() - since > SILENT_SECONDS
        return f"{self._remote.name} has not answered for {SILENT_SECONDS:g} s" if silent else None

    def _keep_uploading(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(
                    lambda: self._closed or self.requested > self._attempted,
                    None if self.is_current else RETRY_SECONDS,
                )
                if self._closed:
                    return
                request, skip = self.requested, self._skip
                self._begun = request
            error = None
            try:
                self._remote.upload(skip)
            except (OSError, RunError) as failure:
                error = failure
            with self._changed:
                self._attempted, self._error = request, error
                self.completed = self.completed if error else request
                self._changed.notify_all()
