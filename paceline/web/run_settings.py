"""Reads what a run's config.yaml says about the runs that it can be pooled or ranked with."""

import json
import math
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from paceline.core.limits import MULTIPLIER_PREFIX
from paceline.core.nesting import dotted
from paceline.core.reports import TOTAL_PREFIX, parse_best_by
from paceline.core.settings import LIMITS, OPERATIONAL
from paceline.web.folders import modified

BUDGET_KEY = "algo.limits."
TASK_KEYS = (
    BUDGET_KEY,
    "env.id",
    "env.kwargs.",
    "env.wrappers",
    "eval.max_steps",
    "algo.opponents",
    "algo.self_play",
)
"""The settings that decide what a score means. A name that ends in a dot stands for a group."""


class Criterion(NamedTuple):
    """The measure that `eval.best_by` names, and the sign that makes its higher values the better ones."""

    measure: str = "return"
    sign: int = 1
    budgets: Mapping[str, float] = {}
    """What `algo.limits` allows, which comes before the measure."""

    @property
    def limited(self) -> dict[str, float]:
        """The budgets by the names of their totals."""
        return {TOTAL_PREFIX + name: budget for name, budget in self.budgets.items()}

    @property
    def multipliers(self) -> list[str]:
        return [MULTIPLIER_PREFIX + name for name in self.budgets]

    def __str__(self) -> str:
        within = " within the limits" if self.budgets else ""
        return f"{'highest' if self.sign > 0 else 'lowest'} {self.measure}{within}"


class RunSettings(NamedTuple):
    """A run's settings, as the pages compare them."""

    seed: str
    values: dict[str, Any]
    """The settings that can change a run's results, apart from its seed."""
    key: str
    """A text that is the same for all runs with these `values`."""
    task: dict[str, str]
    """The settings of the environment on which the run is evaluated."""
    criterion: Criterion


def read_settings(folder: Path) -> RunSettings | None:
    """Returns None if the folder has no readable config.yaml."""
    path = folder / "config.yaml"
    return _read(path, modified(path))


@lru_cache(10_000)
def _read(path: Path, modified_at: float) -> RunSettings | None:
    """`modified_at` only keys the cache, so that a changed file is read again."""
    try:
        config = yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError):
        return None
    if not isinstance(config, dict):
        return None
    ignored, kept = ("seed", *OPERATIONAL), (*LIMITS, "runtime.name", "run.init_from")
    values = {k: value for k, value in dotted(config).items() if k in kept or not k.startswith(ignored)}
    best_by = str(values.get("eval.best_by", "return"))
    budgets = {
        key.removeprefix(BUDGET_KEY): value
        for key, value in values.items()
        if key.startswith(BUDGET_KEY) and isinstance(value, int | float) and math.isfinite(value)
    }
    criterion = Criterion(*parse_best_by(best_by), budgets)
    key = json.dumps(sorted(values.items()), default=str)
    return RunSettings(str(config.get("seed", "")), values, key, _task(values), criterion)


def _task(values: dict[str, Any]) -> dict[str, str]:
    evaluated = values | {
        key.replace("eval_kwargs", "kwargs", 1): value
        for key, value in values.items()
        if key.startswith("env.eval_kwargs.")
    }
    # An unset key counts as an absent one, since a stored config may lack it.
    unset = {key for key, value in evaluated.items() if key in TASK_KEYS and not value}
    return {k: str(evaluated[k]) for k in sorted(evaluated.keys() - unset) if k.startswith(TASK_KEYS)}
