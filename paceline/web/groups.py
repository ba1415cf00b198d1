"""Sorts runs into groups that differ only in their seeds."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from paceline.web.pooling import interquartile_mean, interval_over_seeds
from paceline.web.results import Estimate, RunResult
from paceline.web.run_settings import RunSettings

SEED_IN_NAME = re.compile(r"(^|[,/_-])seed[=_-]?\d+")
LEADING_KEYS = ("algo.name", "env.id")
CODE_DIGITS = 8


@dataclass(eq=False)
class SeedGroup:
    """Finished runs with the same settings and code. A run that has not finished is a group of its own."""

    settings: RunSettings
    code: str
    finished: bool
    label: str = ""
    by_seed: dict[str, RunResult] = field(default_factory=dict)
    missing: int = 0
    """The number of further seeds of these settings, which have not finished or have no score."""

    @property
    def runs(self) -> list[RunResult]:
        return list(self.by_seed.values())

    @property
    def short_code(self) -> str:
        return self.code[:CODE_DIGITS] or "none recorded"

    @cached_property
    def excess(self) -> float:
        """The seeds' excess over their limits, pooled as their scores are."""
        return float(interquartile_mean(np.array([run.excess for run in self.runs])))

    @cached_property
    def score(self) -> dict[str, Estimate]:
        """Each mean, pooled over the seeds that have it. One seed keeps the interval over its episodes."""
        scores = [run.score for run in self.runs]
        names = dict.fromkeys(name for score in scores for name in score)
        return {name: _pooled([score[name] for score in scores if name in score]) for name in names}


def _pooled(estimates: list[Estimate]) -> Estimate:
    if len(estimates) == 1:
        return estimates[0]
    means = np.array([estimate.mean for estimate in estimates], float)
    return Estimate(float(interquartile_mean(means)), interval_over_seeds(means))


def group_runs(runs: list[RunResult]) -> tuple[list[SeedGroup], list[str]]:
    """Returns the groups, and a sentence about each run that was set apart or left out."""
    groups: dict[object, SeedGroup] = {}
    unpooled: dict[object, set[str]] = {}
    notes = []
    for run in runs:
        finished, scored = run.status == "finished", "return" in run.score
        if not scored:
            notes.append(f"{run.title} is left out: it has no evaluation ({run.status}).")
        elif run.settings is None:
            notes.append(f"{run.title} is left out: it has no readable config.yaml.")
        elif not finished:
            notes.append(f"{run.title} is set apart, and not ranked: its status is {run.status}.")
        if run.settings is None:
            continue
        key, seed = (run.settings.key, run.code), run.settings.seed or str(run.folder)
        if not (finished and scored):
            unpooled.setdefault(key, set()).add(seed)
        if not scored:
            continue
        group = groups.setdefault(
            key if finished else run.folder, SeedGroup(run.settings, run.code, finished)
        )
        if twin := group.by_seed.get(seed):
            run, spare = (run, twin) if run.steps > twin.steps else (twin, run)
            notes.append(f"{spare.title} is left out: it repeats seed {seed} of {run.title}.")
        group.by_seed[seed] = run
    for identity, group in groups.items():
        group.missing = len(unpooled.get(identity, set()) - group.by_seed.keys())
    _give_labels(list(groups.values()))
    return list(groups.values()), notes


def differing_keys(groups: list[SeedGroup]) -> list[str]:
    """Returns the settings that are not the same in all groups, the most informative first."""
    keys = {key for group in groups for key in group.settings.values}
    differing = [key for key in keys if len({setting_text(group, key) for group in groups}) > 1]
    named = " ".join(group.label for group in groups)
    return sorted(differing, key=lambda key: (key not in LEADING_KEYS, f"{key}=" not in named, key))


def setting_text(group: SeedGroup, key: str) -> str:
    return str(group.settings.values.get(key, "–"))


def _give_labels(groups: list[SeedGroup]) -> None:
    labels = {group: _label(group) for group in groups}
    codes = Counter(label for label, _ in {(label, group.code) for group, label in labels.items()})
    taken: Counter[str] = Counter()
    for group, label in labels.items():
        label += f" (code {group.short_code})" if codes[label] > 1 else ""
        taken[label] += 1
        group.label = f"{label} ({taken[label]})" if taken[label] > 1 else label


def _label(group: SeedGroup) -> str:
    first, settings = group.runs[0], group.settings.values
    if not group.finished:
        return f"{first.title} ({first.status})"
    label = SEED_IN_NAME.sub("", first.name).strip(",/")
    label = label or f"{settings.get('algo.name')} on {settings.get('env.id')}"
    sweeps = " + ".join(dict.fromkeys(run.sweep for run in group.runs if run.sweep))
    return f"{sweeps}: {label}" if sweeps else label
