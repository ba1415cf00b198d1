"""Finds the numbers in an episode's last `info`, which are logged beside its return."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

OWN_KEY = "episode_stats"
MAX_STATISTICS = 100
MAX_DEPTH = 3
LARGEST = 1e300  # Larger numbers stand for infinity, and their sums would overflow.


class Statistics(NamedTuple):
    """An episode's numbers by name, and the names of those that were meant to be logged and cannot be."""

    numbers: dict[str, float]
    refused: list[str]


def statistics_in(info: object) -> Statistics:
    """Returns every single, finite number. Those of an inner dict are named `outer.inner`.

    The entries of `info["episode_stats"]` keep their own names. Only those can be refused.
    """
    if not isinstance(info, Mapping):
        return Statistics({}, [])
    own = info.get(OWN_KEY, {})
    meant = {str(name): _number(value) for name, value in own.items()} if isinstance(own, Mapping) else {}
    refused = [n for n, value in meant.items() if value is None] if isinstance(own, Mapping) else [OWN_KEY]
    found = meant | {name: n for name, n in _flattened(info, "", MAX_DEPTH).items() if name not in meant}
    finite = [(name, value) for name, value in found.items() if value is not None and abs(value) < LARGEST]
    return Statistics(dict(finite[:MAX_STATISTICS]), refused)


def _flattened(values: Mapping[object, object], prefix: str, depth: int) -> dict[str, float | None]:
    flat: dict[str, float | None] = {}
    for name, value in values.items():
        if isinstance(value, Mapping):
            flat |= _flattened(value, f"{prefix}{name}.", depth - 1) if name != OWN_KEY and depth > 1 else {}
        elif not isinstance(value, str | bytes | list | tuple):  # A list has one number only by chance.
            flat[f"{prefix}{name}"] = _number(value)
    return flat


def _number(value: object) -> float | None:
    try:
        return float(np.asarray(value).item())
    except (TypeError, ValueError, RuntimeError, OverflowError):
        return None
