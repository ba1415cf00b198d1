"""Ranks groups of seeds by `algo.limits` and `eval.best_by`, among those whose scores mean the same."""

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import median

import numpy as np

from paceline.core.limits import overrun
from paceline.web.groups import SeedGroup
from paceline.web.results import RunResult
from paceline.web.run_settings import Criterion

DIGITS = 12  # Means that differ only by rounding tie.


def standing(scored: RunResult | SeedGroup, criterion: Criterion) -> tuple[float, float, float]:
    """Orders scores as a run orders its candidates: by the limits, the measure, and then the return."""
    score, measure = scored.score, scored.score.get(criterion.measure)
    first = criterion.sign * measure.mean if measure else -math.inf
    return -scored.excess, float(f"{first:.{DIGITS}g}"), float(f"{score['return'].mean:.{DIGITS}g}")


def best_seed(group: SeedGroup) -> RunResult:
    return max(group.runs, key=lambda run: standing(run, group.settings.criterion))


@dataclass
class Task:
    """The groups that were evaluated on one environment, with the same code and by the same criterion."""

    name: str
    groups: list[SeedGroup]
    """The groups from best to worst, followed by those that have not finished."""

    @property
    def criterion(self) -> Criterion:
        return self.groups[0].settings.criterion

    @property
    def self_play(self) -> bool:
        """Whether each run was scored against its own earlier policies, so that no return is the better."""
        has_pool = self.groups[0].settings.task.keys() & {"algo.opponents", "algo.self_play"}
        return bool(has_pool) and self.criterion == Criterion()

    @property
    def ranked(self) -> list[SeedGroup]:
        return [] if self.self_play else [group for group in self.groups if group.finished]

    @cached_property
    def leaders(self) -> dict[SeedGroup, float]:
        """The groups that share the best score, and the steps that each took to reach it, soonest first."""
        standings = {group: standing(group, self.criterion) for group in self.ranked}
        top = max(standings.values(), default=None)
        steps = {
            group: median(_steps_to_reach(run, self.criterion) for run in group.runs)
            for group, own in standings.items()
            if own == top
        }
        return dict(sorted(steps.items(), key=lambda item: item[1]))

    def mark(self, group: SeedGroup) -> str:
        """Returns what the pages write beside a group that leads others."""
        if group not in self.leaders or len(self.ranked) < 2:
            return ""
        if group.excess:
            return "nearest"
        return "best" if len(self.leaders) == 1 else "tie, sooner" if group is self._sooner else "tie"

    def verdict(self) -> str:
        """Says which group is the best, or which ones tie. It needs a group that is ranked."""
        first, *tied = self.leaders
        names = dict.fromkeys((self.criterion.measure, "return", *self.criterion.limited))
        score = " and ".join(f"{name} {first.score[name]}" for name in names if name in first.score)
        if not all(run.held_out for run in first.runs):
            score += " in the latest evaluation"
        if first.excess:
            seeds = (
                "" if all(run.excess for group in self.ranked for run in group.runs) else " in enough seeds"
            )
            return (
                f"On {self.name}, nothing kept the limits{seeds}. The nearest is {first.label}, with {score}."
            )
        if len(self.ranked) == 1:
            return f"On {self.name}, {first.label} has {score}."
        opening = f"On {self.name}, by the {self.criterion},"
        if not tied:
            return f"{opening} the best is {first.label}, with {score}.{self._doubt()}"
        who = f"{first.label} and {tied[0].label}" if len(tied) == 1 else f"{len(self.leaders)} settings"
        tie = f"{opening} {who} tie at {score}."
        if not self._sooner:
            return f"{tie} None got there sooner than all the others."
        soonest, later = self.leaders[first], self.leaders[tied[0]]
        return f"{tie} {first.label} got there sooner: in {soonest:,.0f} steps, against {later:,.0f}."

    @property
    def _sooner(self) -> SeedGroup | None:
        (first, soonest), (_, later), *_ = self.leaders.items()
        return first if soonest < later else None

    def _doubt(self) -> str:
        best, second = self.ranked[:2]
        if best.excess != second.excess:
            return ""
        decided = standing(best, self.criterion)[1] != standing(second, self.criterion)[1]
        name = self.criterion.measure if decided else "return"
        one, other = (group.score[name].interval if name in group.score else None for group in (best, second))
        overlap = one and other and one[0] <= other[1] and other[0] <= one[1]
        return f" Its interval overlaps that of {second.label}, so its lead may be chance." if overlap else ""


def _steps_to_reach(run: RunResult, criterion: Criterion) -> float:
    """Returns the step of the first evaluation that was as good as the run's score, or else its last step."""
    log, (_, measure, total) = run.evaluations, standing(run, criterion)
    measures = np.nan_to_num(criterion.sign * log.values[criterion.measure], nan=-np.inf)
    returns = log.values["return"]

    def equal(values: np.ndarray, goal: float) -> np.ndarray:
        return np.isclose(values, goal, rtol=10.0 ** (1 - DIGITS), atol=0)

    as_good = np.where(
        equal(measures, measure), (returns > total) | equal(returns, total), measures > measure
    )
    for name, budget in criterion.limited.items():
        as_good &= np.array([overrun(mean, budget) <= 0 for mean in np.nan_to_num(log.values[name])], bool)
    return float(log.steps[as_good][0]) if as_good.any() else run.steps


def sort_into_tasks(groups: list[SeedGroup]) -> tuple[list[Task], list[str]]:
    """Returns the tasks, and sentences that say why groups on one environment do not share a best."""
    tasks, notes = [], []
    for env, alike in by_environment(groups).items():
        traits = {group: _traits(group) for group in alike}
        keys = dict.fromkeys(key for own in traits.values() for key in own)
        differing = [key for key in keys if len({own.get(key) for own in traits.values()}) > 1]
        members: dict[object, list[SeedGroup]] = {}
        for group in alike:
            members.setdefault(tuple(traits[group].get(key) for key in differing), []).append(group)
        for rivals in members.values():
            rivals.sort(key=lambda g: (g.finished, standing(g, g.settings.criterion)), reverse=True)
            shown = traits[rivals[0]] | {"code": rivals[0].short_code}
            details = ", ".join(f"{key} {shown.get(key, 'unset')}" for key in differing)
            tasks.append(task := Task(f"{env} ({details})" if details else env, rivals))
            if task.self_play and len(rivals) > 1:
                notes.append(
                    f"On {task.name}, each run played its own earlier policies, so none is the best."
                )
        if "code" in differing:
            notes.append(
                f"The code differs between runs on {env}. "
                "Runs with unlike code are not pooled, and do not share a best."
            )
        if others := [key for key in differing if key != "code"]:
            notes.append(f"Runs on {env} that differ in {', '.join(others)} do not share a best.")
    return tasks, notes


def by_environment(groups: list[SeedGroup]) -> dict[str, list[SeedGroup]]:
    found: dict[str, list[SeedGroup]] = {}
    for group in groups:
        found.setdefault(group.settings.task.get("env.id", "an unnamed environment"), []).append(group)
    return found


def _traits(group: SeedGroup) -> dict[str, str]:
    measure, sign, _ = group.settings.criterion
    return group.settings.task | {"eval.best_by": f"{'-' if sign < 0 else ''}{measure}", "code": group.code}
