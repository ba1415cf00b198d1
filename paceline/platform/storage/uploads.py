"""Uploads a run's working copy from a thread of its own, so that a slow or absent store holds nothing up."""

import threading
import time

from paceline.core.errors import RunError
from paceline.platform.storage.remote import RemoteFolder

RETRY_SECONDS = 5.0
SILENT_SECONDS = 30.0


class BackgroundUpload:
    """Requests that come during an upload are served together by the next one. A failed one is repeated."""

    def __init__(self, remote: RemoteFolder) -> None:
        self._remote = remote
        self._changed = threading.Condition()
        self._skip: tuple[str, ...] = ()
        self.requested = self._attempted = self.completed = 0
        self._error: OSError | RunError | None = None
        self._waiting_since: float | None = None
        self._closed = False
        threading.Thread(target=self._keep_uploading, name="uploads", daemon=True).start()

    @property
    def is_current(self) -> bool:
        return self.completed == self.requested

    def request(self, skip: tuple[str, ...]) -> None:
        """`skip` holds the beginnings of the names to leave out."""
        with self._changed:
            self.requested, self._skip = self.requested + 1, skip
            self._changed.notify_all()

    def trouble(self) -> str | None:
        """Says why the store is behind, if it is. Raises `RunError` if another run has taken it over."""
        if isinstance(self._error, RunError):
            raise self._error
        if self._error:
            return str(self._error)
        return self._silence(self._remote.answered) if not self.is_current else None

    def wait(self) -> None:
        """Waits for the last request for as long as the store keeps answering."""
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
            error = None
            try:
                self._remote.upload(skip)
            except (OSError, RunError) as failure:
                error = failure
            with self._changed:
                self._attempted, self._error = request, error
                self.completed = self.completed if error else request
                self._changed.notify_all()
