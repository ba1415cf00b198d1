"""Decides how much work the actors may have at once, from the measured speeds of actors and learner."""

import math
from collections import deque

# This bounds the calls to all actors together. Each call costs the driver about a millisecond.
CALLS_PER_SECOND = 200
MIN_CALL_SECONDS = 0.5
MIN_PACE_SECONDS = 0.25  # Below this, the differences between actors are the operating system's noise.
MAX_BACKLOG_SECONDS = 30.0
BACKLOG_REPAYMENT = 0.1


class MeanDuration:
    """A moving average of the seconds that one item takes, over about the latest `memory` reports."""

    def __init__(self, memory: int) -> None:
        self._decay = 1 - 1 / memory
        self._seconds = self._items = 0.0

    def add(self, seconds: float, items: float) -> None:
        self._seconds = self._decay * self._seconds + seconds
        self._items = self._decay * self._items + items

    @property
    def seconds_each(self) -> float | None:
        return self._seconds / self._items if self._items and self._seconds else None


class CreditPolicy:
    """Sizes grants and the limiter's slack, so that neither the driver nor the limiter holds actors up."""

    def __init__(self, actors: int, groups_per_chunk: float, max_chunks: float) -> None:
        """One chunk earns the learner `groups_per_chunk` groups. No grant is for more than `max_chunks`."""
        self.call_seconds = max(MIN_CALL_SECONDS, actors / CALLS_PER_SECOND)
        self.groups_per_call = 1
        """The number of planned groups that the learner trains as one."""
        self._groups_per_chunk = groups_per_chunk
        self._max_chunks = max_chunks
        self._actors = actors
        self._chunk_time = MeanDuration(max(16, 2 * actors))
        self._group_time = MeanDuration(16)
        self._backlog = 0.0

    @property
    def group_seconds(self) -> float | None:
        return self._group_time.seconds_each

    def actor_answered(self, seconds: float, chunks: int) -> None:
        self._chunk_time.add(seconds, chunks)

    def learner_answered(self, seconds: float, groups: float) -> None:
        self._group_time.add(seconds, groups)
        self._backlog = max(0.0, self._backlog - BACKLOG_REPAYMENT * groups)

    def learner_absent(self, seconds: float) -> None:
        """Lets the actors go on at the learner's speed while it restarts. It catches up afterwards."""
        if group_seconds := self._group_time.seconds_each:
            self._backlog = min(MAX_BACKLOG_SECONDS / group_seconds, self._backlog + seconds / group_seconds)

    def chunks_per_grant(self, busy_actors: int) -> int:
        """Returns enough chunks for an actor of twice the mean speed to keep within `CALLS_PER_SECOND`.

        There is also no gain in calling each actor more often than the learner.
        """
        chunks_per_second = busy_actors / (self._chunk_time.seconds_each or math.inf)
        least = self.groups_per_call // max(1, self._actors * self._groups_per_chunk)
        return int(min(self._max_chunks, max(least, 2 * chunks_per_second // CALLS_PER_SECOND + 1)))

    def slack(self, chunks_per_grant: int) -> float:
        """Returns the groups by which the actors may lead the learner, beyond the limiter's `LEAST_SLACK`.

        By Little's law, the learner stays busy if what it can train during one grant is under way. Twice that
        absorbs uneven actors. Quick actors and a slow learner thus get little slack, and their data is fresh.
        """
        chunk_seconds, group_seconds = self._chunk_time.seconds_each, self._group_time.seconds_each
        if not (chunk_seconds and group_seconds):
            return 0.0
        per_chunk = min(2 * chunk_seconds / group_seconds, 3 * self._actors * self._groups_per_chunk)
        return chunks_per_grant * per_chunk + self._backlog


class Pace:
    """The median duration of the actors' latest rollouts, by which an actor can tell that it is slow."""

    def __init__(self, actors: int) -> None:
        self.seconds = math.inf
        self._actors = actors
        self._latest: deque[float] = deque(maxlen=actors)
        self._unsorted = 0

    def add(self, rollout_seconds: float) -> None:
        self._latest.append(rollout_seconds)
        self._unsorted += 1
        # Sorting only when most durations are new keeps the cost per chunk constant. With two actors there is
        # no majority to compare with.
        if self._unsorted > self._actors // 2 and self._actors > 2:
            self._unsorted = 0
            self.seconds = max(MIN_PACE_SECONDS, sorted(self._latest)[len(self._latest) // 2])
