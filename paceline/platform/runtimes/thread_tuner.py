"""Finds the number of threads that makes a learner fastest, as other work on its machine comes and goes."""

import math
from itertools import cycle

TRIAL_SHARE = 0.02  # Trials of a slower number may cost this share of the learner's time.
MIN_SECONDS_BETWEEN_TRIALS = 10.0
CLEAR_GAIN = 0.9  # A trial must take less than this share of the usual time to win.
SLOWDOWN = 1.5  # Updates that take this many times as long as at the last trial bring the next one forward.


class ThreadTuner:
    """Now and then tries half or twice as many threads for one group of updates, and keeps the faster number.

    Threads meet at the end of every kernel, so one that shares its core with other work holds all of them up.
    """

    def __init__(self, most: int) -> None:
        self.threads = self._best = self._most = most
        """The number of threads for the next group."""
        self._directions = cycle([0.5, 2])
        self._usual = self._at_last_trial = math.inf
        self._until_trial = 0.0
        self._warmed_up = False

    def note_group(self, seconds: float, updates: int) -> None:
        if not updates or self._most == 1:
            return
        each, warmed_up, self._warmed_up = seconds / updates, self._warmed_up, True
        if not warmed_up:  # The first group also records the update.
            return
        if self.threads != self._best:
            self._end_trial(each, lost=seconds - updates * self._usual)
            return
        self._usual = each if math.isinf(self._usual) else (self._usual + each) / 2
        self._until_trial -= seconds
        while self.threads == self._best and self._trial_due():
            self.threads = min(self._most, math.ceil(self._best * next(self._directions)))

    def _trial_due(self) -> bool:
        return self._until_trial <= 0 or (self._best > 1 and self._usual > SLOWDOWN * self._at_last_trial)

    def _end_trial(self, each: float, lost: float) -> None:
        if each < CLEAR_GAIN * self._usual:
            self._best, self._usual = self.threads, each
        self.threads, self._at_last_trial = self._best, self._usual
        self._until_trial = max(MIN_SECONDS_BETWEEN_TRIALS, lost / TRIAL_SHARE)
