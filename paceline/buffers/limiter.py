"""The rate limiter that ties actors to the learner, after Reverb's samples-per-insert."""

import math

from paceline.core.data import State

LEAST_SLACK = 3


class RateLimiter:
    """Each transition past the warm-up earns the learner `ratio` samples, which it spends `group` at a time.

    Actors wait while the learner is too many groups behind, counting the transitions that are on their way.
    One side can always run, so there is no deadlock whatever the numbers. With a ratio of None only the
    warm-up holds. A `window` fixes how many groups behind the learner may be, which bounds policy lag.
    """

    def __init__(self, ratio: float | None, warmup: int, group: int, window: int | None = None) -> None:
        self.group = group
        self._window = window
        self._ratio = ratio
        self._warmup = warmup
        self._filling = warmup
        self._owed = 0.0
        self._reserved = 0
        self.warmed_with = 0
        """How many transitions have gone into warming up."""

    def room(self, slack: float = 0.0) -> float:
        """Returns how many transitions may be on their way, with `slack` groups beyond `LEAST_SLACK`."""
        if self._ratio is None:
            return math.inf
        groups = self._window or LEAST_SLACK + slack
        return self._filling + (groups * self.group - self._owed) / self._ratio

    def groups_for(self, transitions: int) -> float:
        """Returns how many groups that many transitions earn."""
        return transitions * (self._ratio or 0.0) / self.group

    @property
    def may_train(self) -> bool:
        return not self._filling and (self._ratio is None or self._owed - self._reserved >= self.group)

    @property
    def in_debt(self) -> bool:
        """Whether a group is owed. When the actors have finished, the learner goes on until none is."""
        return not self._filling and self._owed >= self.group

    def inserted(self, transitions: int) -> None:
        warming = min(transitions, self._filling)
        self._filling -= warming
        self.warmed_with += warming
        self._owed += (transitions - warming) * (self._ratio or 0.0)

    def reserve(self) -> None:
        """A group has been asked of the learner."""
        self._reserved += self.group

    def settle(self, samples: int) -> None:
        """A reserved group has come back with `samples` trained: fewer if a worker died."""
        self._reserved -= self.group
        self._owed = max(0.0, self._owed - samples)

    def refill(self, stored: int) -> None:
        """The buffer has lost data and now holds `stored`. Warm up again if that is too little."""
        self._filling = max(0, self._warmup - stored)
        if self._filling or not stored:
            self._owed = 0.0

    def state(self) -> State:
        return {"filling": self._filling, "owed": self._owed}

    def restore(self, state: State) -> None:
        self._filling, self._owed = state["filling"], state["owed"]
