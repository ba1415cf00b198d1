"""Finds the numbers in an episode's last `info`, which are logged beside its return."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from paceline.core.reports import TOTAL_PREFIX

OWN_KEY = "episode_stats"
TOTALS_KEY = "$totals"
"""The key of `info` that holds the episode's `Totals` so far."""
MAX_STATISTICS = 100
MAX_DEPTH = 3
LARGEST = 1e300  # Larger numbers stand for infinity, and their sums would overflow.


class Statistics(NamedTuple):
    """An episode's numbers by name, and the names of those that were meant to be logged and cannot be."""

    numbers: dict[str, float]
    refused: list[str]


class Totals(NamedTuple):
    """The sums of `env.totals` by name, and the names for which a step gave no single, finite number."""

    sums: dict[str, float]
    skipped: frozenset[str] = frozenset()


def statistics_in(info: object) -> Statistics:
    """Returns every single, finite number. Those of an inner dict are named `outer.inner`.

    The entries of `info["episode_stats"]` keep their own names. A number that is summed over the episode is
    given only as `total.NAME`, since its last value does not describe the episode.
    """
    if not isinstance(info, Mapping):
        return Statistics({}, [])
    own = info.get(OWN_KEY, {})
    meant = (
        {str(name): single_number(value) for name, value in own.items()} if isinstance(own, Mapping) else {}
    )
    refused = [n for n, value in meant.items() if value is None] if isinstance(own, Mapping) else [OWN_KEY]
    sums, skipped = info.get(TOTALS_KEY) or Totals({})
    refused += [f"a step's {name}" for name in sorted(skipped)]
    meant = {TOTAL_PREFIX + name: total for name, total in sums.items()} | meant
    taken = {*meant, *sums, *skipped}
    found = meant | {name: n for name, n in _flattened(info, "", MAX_DEPTH).items() if name not in taken}
    finite = [(name, value) for name, value in found.items() if value is not None and abs(value) < LARGEST]
    return Statistics(dict(finite[:MAX_STATISTICS]), refused)


def _flattened(values: Mapping[object, object], prefix: str, depth: int) -> dict[str, float | None]:
    flat: dict[str, float | None] = {}
    for name, value in values.items():
        if str(name).startswith("$"):  # Such keys pass data between Paceline's own wrappers.
            continue
        if isinstance(value, Mapping):
            flat |= _flattened(value, f"{prefix}{name}.", depth - 1) if name != OWN_KEY and depth > 1 else {}
        elif not isinstance(value, str | bytes | list | tuple):  # A list has one number only by chance.
            flat[f"{prefix}{name}"] = single_number(value)
    return flat


def single_number(value: object) -> float | None:
    try:
        return float(np.asarray(value).item())
    except (TypeError, ValueError, RuntimeError, OverflowError):
        return None
