"""The Lagrange multiplier λ of a limit, which is the reward that the learner gives up for one unit of cost.

A PI controller sets it (Stooke et al. 2020). It moves log λ by errors that are measured against their own
usual size, so its gains hold in any units of cost and reward.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from paceline.core.limits import overrun

INTEGRAL_GAIN, PROPORTIONAL_GAIN = 0.08, 0.4
HASTE = 2.0  # An error that keeps its sign raises the integral's gain by up to this many times itself.
LARGEST_ERROR = 4.0
LEAST_SIZE = 1e-9  # An error's usual size counts as at least this share of the range of totals.
# These are the shares that the newest error has in four running means.
RECENT_SHARE, LEVEL_SHARE, DRIFT_SHARE, SIZE_SHARE = 0.5, 0.2, 0.1, 0.05
STALL_BAND, STALL_WAIT, STALL_GROWTH = 0.25, 2, 1.3
"""A policy's cost may move in steps. So while an overrun stays within this share of itself, for more than so
many probes, its effect grows by this factor with each."""
FIRST, LOWEST = 0.3, 1e-3  # These are in units of the range of returns, divided by the range of totals.
HIGHEST = 10.0  # The usual error costs at most this many times the range of returns.
CLEAN_EPISODES, RELEASE = 100, 0.5
"""A budget of 0 leaves no margin to measure, so λ falls by `RELEASE` once so many episodes have met it."""


@dataclass
class Multiplier:
    """One limit's multiplier, with what its controller remembers. A checkpoint holds it as a dict."""

    value: float = 0.0
    """λ, which is 0 until the limit is first passed."""
    share: float = 0.0
    """How large the weighed costs can get, as a multiple of how large the returns can."""
    integral: float = 0.0
    errors: int = 0
    mean_square: float = 0.0
    recent: float = 0.0
    drift: float = 0.0
    level: float = 0.0
    stalled_at: float = 0.0
    stalled: int = 0
    """The running mean of the error, the value that it has stayed near, and for how many probes."""
    clean: int = 0
    """The number of episodes in a row whose mean has equalled the budget."""
    returns: Sequence[float] = ()
    totals: Sequence[float] = ()
    """The lowest and the highest of any episode so far."""

    def note(self, returns: Sequence[float], totals: Sequence[float]) -> None:
        """Takes note of how large some episodes' returns and totals were."""
        self.returns = [min(*self.returns, *returns, math.inf), max(*self.returns, *returns, -math.inf)]
        self.totals = [min(*self.totals, *totals, math.inf), max(*self.totals, *totals, -math.inf)]

    def steer(self, mean: float, episodes: int, budget: float) -> None:
        """Moves λ, given the mean total of some episodes. `note` must have seen those."""
        error = overrun(mean, budget)
        if not self.value and error <= 0:
            return
        returns, totals = _range(self.returns), _range(self.totals)
        if not self.value:
            self.integral, self.mean_square, self.level = math.log(FIRST * returns / totals), error**2, error
        # The error does not count in its own size, or rare costs would weigh less than they should.
        size = max(math.sqrt(self.mean_square), min(abs(budget), totals), LEAST_SIZE * totals)
        self.errors, self.clean = self.errors + 1, 0 if error else self.clean + episodes
        self.mean_square += max(SIZE_SHARE, 1 / self.errors) * (error**2 - self.mean_square)
        push = (
            -RELEASE
            if self.clean >= CLEAN_EPISODES
            else max(-LARGEST_ERROR, min(LARGEST_ERROR, error / size))
        )
        if error > 0 and budget <= self.totals[0]:
            push = max(push, 1.0)  # No episode can make up for another here, so a small overrun is as bad.
        self.recent += RECENT_SHARE * (push - self.recent)
        self.drift += DRIFT_SHARE * (push - self.drift)
        haste = 1 + HASTE * min(1, self.drift**2)
        self.integral += INTEGRAL_GAIN * (haste * push + self._impatience(error, size))
        lowest, highest = math.log(LOWEST * returns / totals), math.log(HIGHEST * returns / size)
        self.integral = max(lowest, min(highest, self.integral))
        self.value = math.exp(self.integral + PROPORTIONAL_GAIN * self.recent)
        self.share = self.value * _largest(self.totals) / _largest(self.returns)

    def _impatience(self, error: float, size: float) -> float:
        """Returns a further push, which grows while λ has no effect on an overrun."""
        self.level += LEVEL_SHARE * (error - self.level)
        if abs(self.level - self.stalled_at) <= STALL_BAND * abs(self.stalled_at):
            self.stalled = min(self.stalled + 1, 100)
        else:
            self.stalled_at, self.stalled = self.level, 0
        return min(1, max(0, self.level) / size * (STALL_GROWTH ** max(0, self.stalled - STALL_WAIT) - 1))


def reward_weights(states: Mapping[str, Mapping[str, Any]], costs: Sequence[str]) -> list[float]:
    """Returns the weights in (r - Σ λ c) / (1 + Σ share), or none for a run without limits.

    The divisor keeps the sum as large as the rewards are, so a learner's values never outgrow their range.
    """
    multipliers = [Multiplier(**states.get(name, {})) for name in costs]
    divisor = 1 + sum(multiplier.share for multiplier in multipliers)
    return [1 / divisor, *(-multiplier.value / divisor for multiplier in multipliers)] if costs else []


def _largest(ends: Sequence[float]) -> float:
    return max(map(abs, ends)) or 1.0


def _range(ends: Sequence[float]) -> float:
    """Returns the distance between the ends, or their size if only rounding parts them."""
    return abs(overrun(*ends)) or _largest(ends)
