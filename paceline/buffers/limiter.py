"""The rate limiter that ties actors to the learner, after Reverb's samples-per-insert."""

import math
from collections import deque

from paceline.core.data import State

LEAST_SLACK = 3


class RateLimiter:
    """Keeps the actors and the learner at a fixed ratio of samples trained to transitions collected.

    Each transition after the warm-up adds `ratio` samples to the learner's backlog, and the learner trains
    them `group` at a time. Actors wait while the backlog is too many groups long, counting the transitions
    that are still on their way. One side can always run, so no choice of numbers causes a deadlock.

    If `ratio` is None, only the warm-up is enforced. A `window` fixes how many groups the backlog may hold,
    which bounds policy lag.
    """

    def __init__(self, ratio: float | None, warmup: int, group: int, window: int | None = None) -> None:
        self.group = self._planned_group = group
        """The number of samples in the next group, which its owner may change."""
        self._window = window
        self._ratio = ratio
        self._warmup = warmup
        self._warmup_left = warmup
        self._backlog = self._set_aside = 0.0
        self._reserved: deque[int] = deque()
        self.warmup_transitions = 0
        """The number of transitions that have counted towards a warm-up."""

    def room(self, slack: float = 0.0) -> float:
        """Returns how many transitions may be on their way. `slack` counts groups of the first size."""
        if self._ratio is None:
            return math.inf
        groups = self._window or LEAST_SLACK + slack * self._planned_group / self.group
        return self._warmup_left + (groups * self.group - self._backlog) / self._ratio

    def samples_left(self, transitions: float) -> float:
        """Returns how many samples are yet to be reserved, if this many more transitions will come."""
        return self._backlog - sum(self._reserved) + transitions * self._ratio if self._ratio else math.inf

    def groups_for(self, transitions: int) -> float:
        """Returns how many groups this many transitions add to the backlog."""
        return transitions * (self._ratio or 0.0) / self.group

    @property
    def may_train(self) -> bool:
        return not self._warmup_left and self.samples_left(0) >= self.group

    @property
    def has_backlog(self) -> bool:
        """Whether the backlog holds a whole group, which the learner trains even after actors finish."""
        return not self._warmup_left and self._backlog >= self.group

    def inserted(self, transitions: int) -> None:
        warming = min(transitions, self._warmup_left)
        self._warmup_left -= warming
        self.warmup_transitions += warming
        self._backlog += (transitions - warming) * (self._ratio or 0.0)

    def reserve(self) -> None:
        """Records that the learner has been asked to train a group."""
        self._reserved.append(self.group)

    def settle(self, samples: int) -> None:
        """Records that a reserved group ended with `samples` trained, which are fewer if a worker died."""
        self._reserved.popleft()
        self._backlog = max(0.0, self._backlog - samples)

    def refill(self, stored: int) -> None:
        """Restarts the warm-up if replay, having lost data, holds too few transitions (`stored`).

        The backlog is then set aside, and is owed again if a later call says that the data is back.
        """
        self._warmup_left = max(0, self._warmup - stored)
        if self._warmup_left or not stored:
            self._backlog, self._set_aside = 0.0, self._backlog or self._set_aside
        else:
            self._backlog, self._set_aside = self._backlog + self._set_aside, 0.0

    def state(self) -> State:
        return {"filling": self._warmup_left, "owed": self._backlog}

    def restore(self, state: State) -> None:
        self._warmup_left, self._backlog = state["filling"], state["owed"]
