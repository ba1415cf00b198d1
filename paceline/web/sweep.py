"""The dashboard's table of a sweep, with one row for each group of seeds."""

from functools import lru_cache
from statistics import median
from typing import TypedDict

import numpy as np

from paceline.web.groups import EvaluatedRun, SeedGroup, differing_keys, group_runs, setting_text
from paceline.web.pooling import pool

MAX_COLUMNS = 4


class _Row(TypedDict):
    label: str
    run: str
    settings: list[str]
    status: str
    seeds: int
    score: float
    interval: list[float] | None
    steps: float
    best: bool


def describe_sweep(runs: list[EvaluatedRun]) -> dict[str, object]:
    groups, notes = group_runs(runs)
    differing = differing_keys(groups)
    columns = differing if len(differing) <= MAX_COLUMNS else _enough_to_tell_apart(groups, differing)
    if others := [key for key in differing if key not in columns]:
        notes.append(f"These settings differ too: {', '.join(others)}.")
    rows = [_row(group, columns) for group in groups]
    uncrashed = [row for row, group in zip(rows, groups, strict=True) if not group.crashed]
    if len(uncrashed) > 1:
        max(uncrashed, key=lambda row: row["score"])["best"] = True
    return {"columns": columns, "rows": rows, "notes": notes}


def _enough_to_tell_apart(groups: list[SeedGroup], keys: list[str]) -> list[str]:
    """Returns the keys without those that only follow from others, as a dozen follow from the algorithm."""

    def distinct(chosen: list[str]) -> int:
        return len({tuple(setting_text(group, key) for key in chosen) for group in groups})

    chosen: list[str] = []
    for key in keys:
        chosen += [key] if distinct([*chosen, key]) > distinct(chosen) else []
    return chosen


def _row(group: SeedGroup, columns: list[str]) -> _Row:
    runs = group.runs
    score, low, high = _pooled(tuple(run.eval_return for run in runs))
    return {
        "label": group.label,
        "run": max(runs, key=lambda run: run.eval_return).name,
        "settings": [setting_text(group, key) for key in columns],
        "status": ", ".join(sorted({run.status for run in runs})),
        "seeds": len(runs),
        "score": score,
        "interval": [low, high] if len(runs) > 1 else None,
        "steps": median(run.env_steps for run in runs),
        "best": False,
    }


@lru_cache(10_000)
def _pooled(scores: tuple[float, ...]) -> list[float]:
    return pool(np.array(scores)).tolist()
