"""Sums a simulator's episodes on the device, and brings only the finished ones to the host."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import islice

import torch
from torch import Tensor

from paceline.core.reports import TOTAL_PREFIX, Episode
from paceline.envs.statistics import MAX_STATISTICS


def series_of(name: str, numbers: Sequence[dict[str, Tensor]], like: Tensor) -> Tensor:
    """Returns one of the `numbers` of each step's info as [T, E], with NaN where there was none."""
    absent = torch.full_like(like[0], math.nan)
    return torch.stack([step.get(name, absent) for step in numbers])


class EpisodeTally:
    """Keeps the return, the length and the `totals` of each copy's episode so far."""

    def __init__(self, copies: int, totals: Sequence[str], staggered: bool, device: torch.device) -> None:
        """If the first episodes are `staggered`, they began part of the way in, and are never reported."""
        self._totals, self._given = totals, set[str]()
        self._sums = torch.zeros(2 + len(totals), copies, dtype=torch.float64, device=device)
        self._whole = torch.full((copies,), not staggered, device=device)

    def add(
        self, reward: Tensor, ended: Tensor, counted: Tensor, numbers: Sequence[dict[str, Tensor]]
    ) -> tuple[Tensor, list[Episode]]:
        """Takes steps [T, E] and their `numbers`. Returns the lengths so far, and the ended episodes."""
        series = partial(series_of, numbers=numbers, like=reward)
        names = dict.fromkeys(name for step in numbers for name in step)
        self._given |= names.keys() & self._totals
        lasts = list(islice((name for name in names if name not in self._totals), MAX_STATISTICS))
        totals = [series(name).nan_to_num(0, 0, 0) * counted for name in self._totals]
        sums, goes_on = torch.stack([reward, counted, *totals], 1).double(), ~ended
        for own, kept in zip(sums, goes_on, strict=True):
            self._sums = own.add_(self._sums) * kept
        endings = ended.cumsum(0)
        t, copy = (ended & (self._whole | (endings > 1))).nonzero(as_tuple=True)
        self._whole |= endings[-1] > 0
        table = torch.cat([sums[t, :, copy], *(series(name)[t, copy, None] for name in lasts)], 1).tolist()
        keys = [name in self._given and TOTAL_PREFIX + name for name in self._totals] + lasts
        return sums[:, 1].long(), [
            Episode(
                score, int(length), {k: n for k, n in zip(keys, rest, strict=True) if k and math.isfinite(n)}
            )
            for score, length, *rest in table
        ]
