"""Shows finished runs as a table, and as curves over steps and over seconds."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.runs import summary
from benchmarks.scores.running import Run
from benchmarks.scores.tasks import TASKS

Cells = dict[str, dict[str, list[Run]]]
"""The runs of all the seeds, by task and by algorithm."""


def cells_of(runs: list[Run]) -> Cells:
    cells: Cells = defaultdict(lambda: defaultdict(list))
    for run in runs:
        cells[run.task][run.algorithm].append(run)
    return cells


def published(task: str, steps: int) -> dict[str, float]:
    return TASKS[task].published if steps == TASKS[task].steps else {}


def table(cells: Cells) -> str:
    lines = ["| Task | `algo=` | Steps | Score by seed | Mean | CPU seconds | Published |", "|---" * 7 + "|"]
    for task, algorithms in cells.items():
        for name, runs in algorithms.items():
            scores = [summary(run.folder)["eval_return"] for run in runs]
            seconds, steps = np.mean([run.curve()[-1]["seconds"] for run in runs]), runs[0].steps
            theirs = published(task, steps).get(name)
            columns = [task, name, f"{steps:,}", "; ".join(f"{score:,.0f}" for score in scores)]
            columns += [f"{np.mean(scores):,.0f}", f"{seconds:,.0f}", f"{theirs:,}" if theirs else ""]
            lines.append(f"| {' | '.join(columns)} |")
    return "\n".join(lines)


def draw(cells: Cells, picture: Path) -> None:
    """Draws each algorithm's mean over the seeds, in a band from the lowest seed to the highest."""
    from matplotlib.figure import Figure

    figure, colours = Figure((3.6 * len(cells), 5.4), layout="constrained"), dict[str, str]()
    grid = figure.subplots(2, len(cells), sharey="col", squeeze=False)
    for (task, algorithms), (by_steps, by_seconds) in zip(cells.items(), grid.T, strict=True):
        for name, runs in algorithms.items():
            colour, curves = colours.setdefault(name, f"C{len(colours)}"), [run.curve() for run in runs]
            steps = [point["steps"] for point in curves[0]]
            returns, seconds = (_at_steps(curves, steps, key) for key in ("return", "seconds"))
            for axes, x in ((by_steps, steps), (by_seconds, seconds.mean(0))):
                axes.plot(x, returns.mean(0), color=colour, label=name)
                axes.fill_between(x, returns.min(0), returns.max(0), color=colour, alpha=0.15, linewidth=0)
        for name, score in published(task, runs[0].steps).items():
            colour = colours.setdefault(name, f"C{len(colours)}")
            by_steps.plot(runs[0].steps, score, "D", color=colour, label=f"{name}, published")
        by_steps.set(title=task, xlabel="environment steps")
        by_seconds.set(xlabel="CPU seconds")
    for axes in grid[:, 0]:
        axes.set_ylabel("evaluation return")
    # Inside the axes, the legend's markers would look like scores.
    lines = {line.get_label(): line for axes in grid[0] for line in axes.lines}
    figure.legend(
        handles=list(lines.values()), loc="outside lower center", ncols=2 * len(cells), frameon=False
    )
    figure.savefig(picture, dpi=100)


def _at_steps(curves: list[list[dict[str, float]]], steps: list[float], key: str) -> np.ndarray:
    """Returns one value [seeds, steps] at these steps, as a resumed run may have been evaluated at others."""
    return np.array([np.interp(steps, *np.transpose([(p["steps"], p[key]) for p in c])) for c in curves])
