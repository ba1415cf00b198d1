"""The wrappers outside all of a user's. They check each step, and sum what `env.totals` names in its `info`.

Each step's `info` carries the sums so far, so they are complete whichever wrapper ends the episode.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from paceline.envs.outcomes import plain_step
from paceline.envs.statistics import TOTALS_KEY, Totals, single_number


def _holder(info: object, name: str) -> tuple[Mapping[str, Any], str] | None:
    """Returns the dict that holds `name`, and its key there. `outer.inner` is in an inner dict."""
    if not isinstance(info, Mapping):
        return None
    if name in info:
        return None if info[name] is None or isinstance(info[name], Mapping) else (info, name)
    outer, dot, inner = name.partition(".")
    return _holder(info.get(outer), inner) if dot else None


def added_to(totals: Totals, names: Sequence[str], info: object) -> Totals:
    """Returns the totals after a step with this `info`."""
    sums, skipped = totals
    for name in names:
        if found := _holder(info, name):
            value = single_number(found[0][found[1]])
            if value is not None and math.isfinite(value):
                sums = sums | {name: sums.get(name, 0.0) + value}
            else:
                skipped |= {name}
    return Totals(sums, skipped)


def costs_in(info: object, names: Sequence[str]) -> list[float]:
    """Returns what one step adds to each of these totals."""
    sums = added_to(Totals({}), names, info).sums
    return [sums.get(name, 0.0) for name in names]


class PlainSteps(gym.Wrapper):
    """Gives every step a float, two bools and a dict with the totals, so that nothing outside must check.

    One wrapper does both jobs, since each further call would slow a cheap environment by several percent.
    """

    def __init__(self, env: gym.Env, names: Sequence[str] = ()) -> None:
        super().__init__(env)
        self._names, self._totals, self._has_totals = names, Totals({}), False
        self._keys = {key for name in names for key in (name, name.partition(".")[0])}

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        self._totals = Totals(dict.fromkeys(self._totals.sums, 0.0))
        return self.env.reset(**arguments)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        outcome: Any = self.env.step(action)
        match outcome:
            case (_, reward, False, False, info) if isinstance(reward, float) and type(info) is dict:
                if not (self._has_totals or (info and not self._keys.isdisjoint(info))):
                    return outcome
            case _:
                outcome = plain_step(outcome)
        observation, reward, terminated, truncated, info = outcome
        self._totals = totals = added_to(self._totals, self._names, info)
        self._has_totals = any(totals)
        info = {**info, TOTALS_KEY: totals} if self._has_totals else info
        return observation, reward, terminated, truncated, info


class VectorTotals:
    """The sums of a native vector's environments, which are added to a whole column at a time."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._sums: dict[str, np.ndarray] = {}
        self._skipped: set[str] = set()

    def add(self, info: object, rows: np.ndarray) -> None:
        for name in self._names:
            if not (found := _holder(info, name)):
                continue
            holder, key = found
            given = rows & holder.get(f"_{key}", True)
            try:
                values = np.asarray(holder[key], float).reshape(len(rows))
            except (TypeError, ValueError):
                values = np.full(len(rows), np.nan)
            if (usable := given & np.isfinite(values)).any():
                self._sums[name] = self._sums.get(name, 0.0) + np.where(usable, values, 0.0)
            if (given & ~usable).any():
                self._skipped.add(name)

    def so_far(self, names: Sequence[str], count: int) -> np.ndarray:
        """Returns the sums [count, names] of the episodes under way."""
        return np.column_stack([self._sums.get(name, np.zeros(count)) for name in names])

    def take(self, index: int) -> Totals:
        """Returns the totals of an environment whose episode has ended, and starts its sums again."""
        totals = Totals({name: float(s[index]) for name, s in self._sums.items()}, frozenset(self._skipped))
        for sums in self._sums.values():
            sums[index] = 0.0
        self._skipped = set()
        return totals
