"""The rate limiter that ties actors to the learner, after Reverb's samples-per-insert."""

import math

from paceline.core.data import State


class RateLimiter:
    """Each transition past the warm-up earns the learner `ratio` samples, which it spends `group` at a time.

    Actors wait while two further groups are owed beyond the one being trained. One side can always
    run, so there is no deadlock whatever the numbers. With a ratio of None only the warm-up holds.
    With a `window`, no more groups than that are ever owed or being collected, which bounds policy lag.
    """

    def __init__(self, ratio: float | None, warmup: int, group: int, window: int | None = None) -> None:
        self._window = window
        self._ratio = ratio
        self._warmup = warmup
        self._group = group
        self._filling = warmup
        self._owed = 0.0
        self._reserved = 0
        self.warmed_with = 0
        """How many transitions have gone into warming up."""

    @property
    def may_collect(self) -> bool:
        if self._window:
            return self.room > 0
        return self._ratio is None or self._filling > 0 or self._owed < 3 * self._group

    @property
    def room(self) -> float:
        """How many transitions may be on their way at once."""
        return math.inf if self._window is None else self._window * self._group - self._owed

    @property
    def may_train(self) -> bool:
        return not self._filling and (self._ratio is None or self._owed - self._reserved >= self._group)

    @property
    def in_debt(self) -> bool:
        """Whether a group is owed. When the actors have finished, the learner goes on until none is."""
        return not self._filling and self._owed >= self._group

    def inserted(self, transitions: int) -> None:
        warming = min(transitions, self._filling)
        self._filling -= warming
        self.warmed_with += warming
        self._owed += (transitions - warming) * (self._ratio or 0.0)

    def reserve(self) -> None:
        """A group has been asked of the learner."""
        self._reserved += self._group

    def settle(self, samples: int) -> None:
        """A reserved group has come back with `samples` trained: fewer if a worker died."""
        self._reserved -= self._group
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
