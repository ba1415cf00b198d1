"""Tracks the workers that a hub has heard from, and whether each is still there."""

import time
from dataclasses import dataclass
from pathlib import Path

from paceline.core.reports import RuntimeStatus, WorkerStatus
from paceline.web.folders import read_text
from paceline.web.log_reader import parse_object
from paceline.web.wire import SyncHeader

MAX_MEMBERS = 1_000
FIRST_TIMEOUT_SECONDS = 120.0
MIN_TIMEOUT_SECONDS = 15.0
GAPS_TO_WAIT = 4
"""A worker counts as silent after this many of its usual gaps between uploads."""


@dataclass
class Member:
    """The hub's record of one worker."""

    address: str
    restarts: int
    seen: float
    stopped: bool = False
    stored: int = 0
    usual_gap: float | None = None
    """The seconds between the worker's uploads, as a maximum that slowly decays."""

    @property
    def absence(self) -> str | None:
        """Returns "stopped" if the worker has left, "silent" if it is overdue, and otherwise None."""
        timeout = FIRST_TIMEOUT_SECONDS
        if self.usual_gap is not None:
            timeout = max(MIN_TIMEOUT_SECONDS, GAPS_TO_WAIT * self.usual_gap)
        return "stopped" if self.stopped else "silent" if time.time() - self.seen > timeout else None


class Members:
    """The hub's list of workers. It starts from the folder's status.json, so that it survives a restart."""

    def __init__(self, folder: Path) -> None:
        self._members = {
            row["name"]: Member(row["node"], row["restarts"], row["seen"], row.get("absence") == "stopped")
            for row in parse_object(read_text(folder / "status.json")).get("workers", [])
        }

    def uploaded(self, header: SyncHeader, address: str) -> str | None:
        """Records an upload. Returns a sentence for the activity list if the worker is new or restarted."""
        name, known = header.worker, self._members.pop(header.worker, None)
        member = self._members[name] = Member(address, header.restarts, time.time(), stored=header.stored)
        if len(self._members) > MAX_MEMBERS:
            del self._members[next(iter(self._members))]  # The first worker has been silent for longest.
        if known is None or known.restarts != header.restarts:
            return f"{name} {'restarted on' if known else 'joined from'} {address}."
        member.usual_gap = max(member.seen - known.seen, 0.9 * (known.usual_gap or 0))
        return None

    def left(self, name: str) -> str | None:
        """Marks a worker as stopped. Returns a sentence for the activity list if the worker was known."""
        if member := self._members.get(name):
            member.stopped, member.seen = True, time.time()
        return f"{name} stopped." if member else None

    def present(self) -> list[Member]:
        return [member for member in self._members.values() if not member.absence]

    def status(self) -> RuntimeStatus:
        present = self.present()
        workers = [
            WorkerStatus(name, member.address, member.restarts, member.seen, member.absence)
            for name, member in sorted(self._members.items())
        ]
        return RuntimeStatus(
            len(present), sum(member.stored for member in present) // max(1, len(present)), workers
        )
