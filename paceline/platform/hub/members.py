"""Tracks the workers that a hub has heard from, and whether each is still there."""

import itertools
import time
from dataclasses import dataclass
from pathlib import Path

from paceline.core.reports import RuntimeStatus, WorkerStatus
from paceline.platform.hub.wire import SyncHeader
from paceline.platform.storage.migrations import upgraded_worker
from paceline.web.folders import read_text
from paceline.web.log_reader import parse_object

MAX_MEMBERS = 1_000
FIRST_TIMEOUT_SECONDS = 120.0
MIN_TIMEOUT_SECONDS = 15.0
GAPS_TO_WAIT = 4
"""A worker counts as silent after this many of its usual gaps between calls."""


@dataclass
class Member:
    """The hub's record of one worker."""

    identity: str | None
    address: str
    restarts: int
    seen: float
    gone: str | None = None
    """Whether the worker has "stopped" or "failed", or has been "silent" since the hub was started."""
    reason: str | None = None
    """Why the worker failed."""
    stored: int = 0
    usual_gap: float | None = None
    """The seconds between the worker's calls, as a maximum that slowly decays."""

    @property
    def absence(self) -> str | None:
        """Returns why the worker is gone, "silent" if it is overdue, and otherwise None."""
        timeout = FIRST_TIMEOUT_SECONDS
        if self.usual_gap is not None:
            timeout = max(MIN_TIMEOUT_SECONDS, GAPS_TO_WAIT * self.usual_gap)
        return self.gone or ("silent" if time.time() - self.seen > timeout else None)


class Members:
    """The hub's list of workers. It starts from the folder's status.json, so that it survives a restart."""

    def __init__(self, folder: Path) -> None:
        rows = map(upgraded_worker, parse_object(read_text(folder / "status.json")).get("workers", []))
        self._members = {
            row["name"]: Member(
                row["identity"],
                row["node"],
                row["restarts"],
                row["seen"],
                row["absence"] or "silent",
                row["reason"],
            )
            for row in rows
        }
        self._started = time.time()

    def name_of(self, header: SyncHeader) -> str:
        """Returns the sender's name in the list, which has a number if another worker had that name first."""
        if header.identity is None:  # A user's own program is known by its name alone.
            return header.worker
        numbered = (f"{header.worker} ({number})" for number in itertools.count(2))
        return next(
            name
            for name in itertools.chain([header.worker], numbered)
            if name not in self._members or self._members[name].identity in (header.identity, None)
        )

    def heard(self, header: SyncHeader, address: str) -> str | None:
        """Records a call. Returns a sentence for the activity list if the worker is new or restarted."""
        name = self.name_of(header)
        known = self._members.pop(name, None)
        member = Member(header.identity, address, header.restarts, time.time(), stored=header.stored)
        self._members[name] = member
        if len(self._members) > MAX_MEMBERS:
            del self._members[next(iter(self._members))]  # The first worker has been silent for longest.
        if known is None or known.restarts != header.restarts:
            return f"{name} {'restarted on' if known else 'joined from'} {address}."
        # The time for which the hub itself was down says nothing of the worker's rhythm.
        member.usual_gap = max(member.seen - max(known.seen, self._started), 0.9 * (known.usual_gap or 0))
        return None

    def left(self, header: SyncHeader, address: str) -> bool:
        """Marks a worker as stopped or failed. Returns False for a stranger that has no failure to tell."""
        name = self.name_of(header)
        if name not in self._members:
            if not header.error:
                return False
            self.heard(header, address)
        member = self._members[name]
        member.gone, member.reason = "failed" if header.error else "stopped", header.error
        member.seen = time.time()
        return True

    def present(self) -> list[Member]:
        return [member for member in self._members.values() if not member.absence]

    def any_expected(self) -> bool:
        """Returns whether a worker is present, or may yet find out that the hub is back."""
        just_started = time.time() - self._started < MIN_TIMEOUT_SECONDS
        return bool(self.present()) or (
            just_started and any(member.gone == "silent" for member in self._members.values())
        )

    def status(self) -> RuntimeStatus:
        present = self.present()
        workers = [
            WorkerStatus(name, m.address, m.restarts, m.seen, m.absence, reason=m.reason, identity=m.identity)
            for name, m in sorted(self._members.items())
        ]
        return RuntimeStatus(
            len(present), sum(member.stored for member in present) // max(1, len(present)), workers
        )
