"""Sorts runs into groups that differ only in their seeds, for both the dashboard and the report."""

import json
import re
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml

from paceline.core.nesting import dotted
from paceline.core.settings import LIMITS, OPERATIONAL
from paceline.web.folders import CRASHED, modified

SEED_IN_NAME = re.compile(r"(^|[,/_-])seed[=_-]?\d+")
LEADING_KEYS = ("algo.name", "env.id")


@dataclass(frozen=True)
class EvaluatedRun:
    """A run with at least one evaluation, and its latest figures."""

    name: str
    folder: Path
    status: str
    env_steps: float
    eval_return: float
    sweep: str = ""
    """The folder under which the run was found, when several folders are compared."""

    @property
    def title(self) -> str:
        return f"{self.sweep}/{self.name}" if self.sweep else self.name


@dataclass
class SeedGroup:
    """A group of runs that differ only in their seeds. A run that crashed is a group of its own."""

    settings: dict[str, Any]
    label: str = ""
    by_seed: dict[str, EvaluatedRun] = field(default_factory=dict)

    @property
    def runs(self) -> list[EvaluatedRun]:
        return list(self.by_seed.values())

    @property
    def crashed(self) -> bool:
        return self.runs[0].status in CRASHED


def group_runs(runs: list[EvaluatedRun]) -> tuple[list[SeedGroup], list[str]]:
    """Returns the groups, and a sentence about each run that was set apart or left out."""
    groups: dict[str, SeedGroup] = {}
    notes = []
    for run in runs:
        path = run.folder / "config.yaml"
        if (config := _read_config(path, modified(path))) is None:
            notes.append(f"{run.title} is left out: it has no readable config.yaml.")
            continue
        seed, settings, key = config
        if run.status in CRASHED:
            notes.append(f"{run.title} is set apart from the other seeds: its status is {run.status}.")
            key = str(run.folder)
        group, seed = groups.setdefault(key, SeedGroup(settings)), seed or str(run.folder)
        if twin := group.by_seed.get(seed):
            run, spare = (run, twin) if run.env_steps > twin.env_steps else (twin, run)
            notes.append(f"{spare.title} is left out: it repeats seed {seed} of {run.title}.")
        group.by_seed[seed] = run
    taken: set[str] = set()
    for number, group in enumerate(groups.values(), 1):
        label = _label(group)
        group.label = f"{label} ({number})" if label in taken else label
        taken.add(label)
    return list(groups.values()), notes


def differing_keys(groups: list[SeedGroup]) -> list[str]:
    """Returns the settings that are not the same in all groups, the most informative first."""
    keys = {key for group in groups for key in group.settings}
    differing = [key for key in keys if len({setting_text(group, key) for group in groups}) > 1]
    named = " ".join(group.label for group in groups)
    return sorted(differing, key=lambda key: (key not in LEADING_KEYS, f"{key}=" not in named, key))


def setting_text(group: SeedGroup, key: str) -> str:
    return str(group.settings.get(key, "–"))


def _label(group: SeedGroup) -> str:
    first, settings = group.runs[0], group.settings
    if group.crashed:
        return f"{first.title} ({first.status})"
    label = SEED_IN_NAME.sub("", first.name).strip(",/")
    label = label or f"{settings.get('algo.name')} on {settings.get('env.id')}"
    sweeps = " + ".join(dict.fromkeys(run.sweep for run in group.runs if run.sweep))
    return f"{sweeps}: {label}" if sweeps else label


@lru_cache(10_000)
def _read_config(path: Path, modified_at: float) -> tuple[str, dict[str, Any], str] | None:
    """Returns the seed, the settings that set one group apart from another, and those settings as JSON.

    `modified_at` only keys the cache, so that a changed file is read again.
    """
    try:
        config = yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError):
        return None
    if not isinstance(config, dict):
        return None
    ignored, kept = ("seed", *OPERATIONAL), (*LIMITS, "runtime.name", "run.init_from")
    settings = {k: value for k, value in dotted(config).items() if k in kept or not k.startswith(ignored)}
    return str(config.get("seed", "")), settings, json.dumps(sorted(settings.items()), default=str)
