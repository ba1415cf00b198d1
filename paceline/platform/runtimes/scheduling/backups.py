"""Keeps a recent copy of the learner's state in the driver, from which a replacement goes on."""

import math

from paceline.core.data import State, Weights
from paceline.core.reports import Notice

SHORTEST_SECONDS, LONGEST_SECONDS = 1.0, 2.0
POLICY_BYTES_PER_SECOND = 2e6  # At this rate, copying takes about 1% of a learner's time.


class Backups:
    """The newest copy, when the next one is due, and what a learner's death would cost."""

    def __init__(self) -> None:
        self.newest: tuple[State, Weights] | None = None
        self._asked_at = -math.inf
        self._interval = self._taken_at = self._trained_at = 0.0
        self._version = 0

    def is_due(self, now: float) -> bool:
        return (self.newest is None or self._unsaved_updates > 0) and now >= self._asked_at + self._interval

    def asked(self, now: float) -> None:
        self._asked_at = now

    def keep(self, snapshot: tuple[State, Weights], now: float) -> None:
        self.newest, self._taken_at, self._version = snapshot, now, snapshot[1].version
        size = sum(array.nbytes for array in snapshot[1].arrays.values())
        self._interval = min(LONGEST_SECONDS, max(SHORTEST_SECONDS, size / POLICY_BYTES_PER_SECOND))

    def trained(self, version: int, now: float) -> None:
        self._version, self._trained_at = version, now

    def fall_back(self) -> Notice | None:
        """Gives up the updates since the newest copy, and returns a notice of them if there were any."""
        if not (self.newest and (lost := self._unsaved_updates) > 0):
            return None
        self._version, seconds = self.newest[1].version, max(0.0, self._trained_at - self._taken_at)
        text = f"Going back to update {self._version:,}, which loses {lost:,} updates and {seconds:.1f} s."
        return Notice(text, lost_updates=lost, lost_seconds=seconds)

    @property
    def _unsaved_updates(self) -> int:
        return self._version - self.newest[1].version if self.newest else 0
