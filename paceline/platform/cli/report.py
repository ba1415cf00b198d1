"""`paceline report` reads runs, groups their seeds, and writes one HTML page that compares them."""

import os
from pathlib import Path

from paceline.core.errors import UsageError
from paceline.platform.cli.arguments import Parser
from paceline.platform.cli.outputs import check_output, write_output
from paceline.platform.storage.migrations import upgraded_metrics
from paceline.web.comparison import Comparison
from paceline.web.folders import find_runs
from paceline.web.ranking import best_seed
from paceline.web.report import render
from paceline.web.results import RunResult


def main(argv: list[str]) -> None:
    parser = Parser(prog="paceline report", description="Write one HTML page that compares runs.")
    parser.add_argument("folders", nargs="+", type=Path, metavar="RUN_OR_SWEEP_DIR")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.html")
    arguments = parser.parse_intermixed_args(argv)
    check_output(arguments.out, "--out")
    found = _find(arguments.folders)
    runs = [RunResult.read(name, folder, sweep=sweep) for folder, (name, sweep) in found.items()]
    for run in runs:
        run.evaluations.read_whole(upgraded_metrics(run.folder / "metrics.jsonl"))
    comparison = Comparison(runs)
    if not comparison.groups and not any(run.reason for run in runs):
        raise UsageError("None of these runs has an evaluation yet. Wait for one, or set eval.every.")
    title = ", ".join(folder.resolve().name for folder in arguments.folders)
    write_output(arguments.out, render(title, runs, comparison).encode())
    for task in comparison.tasks:
        if task.ranked:
            leader = next(iter(task.leaders))
            which = "The run" if len(leader.runs) == 1 else "Its best seed"
            print(f"{task.verdict()}\n  {which} is in {best_seed(leader).folder}")
    for note in comparison.notes:
        print(note)
    if troubled := sum(bool(run.reason or run.warnings) for run in runs):
        print(f"{troubled} of {len(runs)} runs failed or warned. {arguments.out} says why.")


def _find(given: list[Path]) -> dict[Path, tuple[str, str]]:
    """Returns each run's name, and the name of its sweep if several folders were given."""
    roots = [folder.resolve() for folder in given]
    shared = os.path.commonpath([root.parent for root in roots])
    found: dict[Path, tuple[str, str]] = {}
    for folder, root in zip(given, roots, strict=True):
        if not (runs := find_runs(root)):
            raise UsageError(f"There is no run in {folder}. Give a local folder of a run or of a sweep.")
        for name, path in runs.items():
            sweep = (root.parent if path == root else root).relative_to(shared).parts
            found.setdefault(path, (name, "/".join(sweep) if len(set(roots)) > 1 else ""))
    return found
