"""Decides when a run compiles its update.

Its clock is nominal: the optimiser's steps so far, times an estimate of what one costs. Checkpoints hold that
count, so an inline run changes over at the same update on any day and across any resume.
"""

import math
from dataclasses import dataclass

STEPS_BEFORE_TRACING = 1000
START_SECONDS = 60.0  # Compiling takes about this long, so no run spends more on it than it has on training.
CHANGE_SECONDS = 240.0  # A shorter run would not win that time back.


@dataclass(frozen=True)
class CompileTiming:
    """The settings of a run that say when it should compile."""

    at_once: bool
    """True if the user asked for compiling, however short the run and whatever it gains."""
    repeatable: bool
    """True if no result may depend on the real clock or on what the cache holds."""
    steps: int | None = None
    updates: int | None = None
    seconds: float | None = None
    """This and the two before are the run's limits."""

    def should_start(self, trained: float, env_steps: int, updates: int) -> bool:
        """Returns whether to begin compiling, after `trained` nominal seconds."""
        share_done = max(env_steps / (self.steps or math.inf), updates / (self.updates or math.inf))
        is_long = trained >= share_done * CHANGE_SECONDS and (self.seconds or math.inf) >= CHANGE_SECONDS
        return self.is_due(trained) or (trained >= START_SECONDS and is_long)

    def is_due(self, trained: float) -> bool:
        """Returns whether a repeatable run makes its next update compiled, even if it must wait for that."""
        return self.at_once or trained >= CHANGE_SECONDS
