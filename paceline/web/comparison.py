"""The table, the curves and the verdicts with which both the dashboard and the report compare runs."""

from statistics import median
from typing import NamedTuple, TypedDict

import numpy as np

from paceline.core.limits import MULTIPLIER_PREFIX
from paceline.core.reports import format_return
from paceline.web.groups import SeedGroup, differing_keys, group_runs, setting_text
from paceline.web.pooling import pool_curves
from paceline.web.ranking import best_seed, by_environment, sort_into_tasks
from paceline.web.results import RunResult

MAX_SETTING_COLUMNS = 4


class Cell(NamedTuple):
    """What a cell says, and the value by which it is sorted."""

    text: str
    value: float | str | None


class Row(TypedDict):
    """One group of seeds in the table. `run` is the seed that its label links to."""

    label: str
    run: str
    mark: str
    warned: bool
    cells: dict[str, Cell]


class Chart(TypedDict):
    """The curves of one measure on one environment. Each has a `label`, and an `index` for its look."""

    title: str
    unit: str
    curves: list[dict[str, object]]
    budgets: list[float]


class Comparison:
    """Pools the seeds of some runs, and ranks the groups of each task."""

    def __init__(self, runs: list[RunResult]) -> None:
        groups, set_apart = group_runs(runs)
        self.tasks, unranked = sort_into_tasks(groups)
        self.groups = [group for task in self.tasks for group in task.groups]
        self.notes = unranked + set_apart

    @property
    def code_differs(self) -> bool:
        return any(len({g.code for g in alike}) > 1 for alike in by_environment(self.groups).values())

    def verdicts(self) -> list[str]:
        return [task.verdict() for task in self.tasks if len(task.ranked) > 1]

    def setting_columns(self) -> tuple[list[str], list[str]]:
        """Returns enough of the settings that differ to tell the groups apart, and the remaining ones."""
        differing = differing_keys(self.groups)
        if len(differing) <= MAX_SETTING_COLUMNS:
            return differing, []

        def distinct(keys: list[str]) -> int:
            return len({tuple(setting_text(group, key) for key in keys) for group in self.groups})

        chosen: list[str] = []
        for key in differing:  # Many only follow from others, as a dozen follow from the algorithm.
            chosen += [key] if distinct([*chosen, key]) > distinct(chosen) else []
        return chosen, [key for key in differing if key not in chosen]

    def rows(self, settings: list[str]) -> list[Row]:
        """Returns the groups of each task from best to worst, with a column for each of these settings."""
        criteria = [group.settings.criterion for group in self.groups]
        measures = dict.fromkeys(name for own in criteria for name in (own.measure, *own.limited))
        measures.pop("return", None)
        all_held_out = all(run.held_out for group in self.groups for run in group.runs)
        code_differs, rows = self.code_differs, list[Row]()
        for task in self.tasks:
            for group in sorted(task.groups, key=lambda g: (g not in task.leaders, task.leaders.get(g, 0))):
                cells = {key: _text(setting_text(group, key)) for key in settings}
                cells |= {"Code": _text(group.short_code)} if code_differs else {}
                cells |= _cells(group, list(measures), name_basis=not all_held_out)
                cells |= {"Within limits": _kept(group)} if any(own.budgets for own in criteria) else {}
                warned, seed = any(run.warnings for run in group.runs), best_seed(group).name
                rows.append(
                    Row(label=group.label, run=seed, mark=task.mark(group), warned=warned, cells=cells)
                )
        return rows

    def charts(self, units: tuple[str, ...], most_curves: int | None = None) -> list[Chart]:
        """Returns each environment's measures and multipliers, against each of "steps" and "seconds"."""
        charts = []
        for env, groups in by_environment(self.groups).items():
            # A group's look follows its label, so that it stays the same when the ranks change.
            drawn = sorted(groups[:most_curves], key=lambda group: group.label)
            share = f", the first {len(drawn)} of {len(groups)} rows" if len(drawn) < len(groups) else ""
            criteria = [group.settings.criterion for group in drawn]
            of_limits = [name for own in criteria for name in (*own.limited, *own.multipliers)]
            for measure in dict.fromkeys([*(own.measure for own in criteria), "return", *of_limits]):
                budgets = sorted({own.limited[measure] for own in criteria if measure in own.limited})
                for unit in units:
                    curves = [
                        {"label": group.label, "index": index, **curve}
                        for index, group in enumerate(drawn)
                        if (curve := _curve(group, measure, unit))
                    ]
                    title = f"{_title(measure)} on {env}{share}"
                    charts += (
                        [Chart(title=title, unit=unit, curves=curves, budgets=budgets)] if curves else []
                    )
        return charts


def _title(measure: str) -> str:
    if measure.startswith(MULTIPLIER_PREFIX):
        return f"Multiplier of {measure.removeprefix(MULTIPLIER_PREFIX)}"
    return "Return" if measure == "return" else f"Mean {measure}"


def _kept(group: SeedGroup) -> Cell:
    kept, seeds = sum(not run.excess for run in group.runs), len(group.runs)
    return Cell(f"{kept} of {seeds}", kept / seeds) if group.settings.criterion.budgets else Cell("–", None)


def _text(text: str) -> Cell:
    return Cell(text, text)


def _cells(group: SeedGroup, measures: list[str], name_basis: bool) -> dict[str, Cell]:
    runs, score = group.runs, group.score
    seeds = f"{len(runs)} of {len(runs) + group.missing}" if group.missing else str(len(runs))
    cells = {"Status": _text(runs[0].status), "Seeds": Cell(seeds, len(runs))}
    for name in measures:
        cells[f"Mean {name}"] = Cell(str(score[name]), score[name].mean) if name in score else Cell("–", None)
    total = score["return"]
    cells["Return"] = Cell(format_return(total.mean), total.mean)
    cells["95% interval"] = Cell(
        total.describe_interval() or "–", total.interval[0] if total.interval else None
    )
    if name_basis:
        bases = {"chosen policy" if run.held_out else "latest evaluation" for run in runs}
        cells["Score of"] = _text(", ".join(sorted(bases)))
    steps = median(run.steps for run in runs)
    return cells | {"Median steps": Cell(f"{steps:,.0f}", steps)}


def _curve(group: SeedGroup, measure: str, unit: str) -> dict[str, list[float]] | None:
    curves = []
    for log in (run.evaluations for run in group.runs):
        x = log.steps if unit == "steps" else log.seconds
        if measure in log.values and (known := np.isfinite(x + log.values[measure])).any():
            curves.append((x[known], log.values[measure][known]))
    return pool_curves(curves) if curves else None
