"""`paceline report` reads runs, groups their seeds, and writes one HTML page that compares them."""

import os
from pathlib import Path

from paceline.core.errors import UsageError
from paceline.platform.cli.arguments import Parser
from paceline.platform.cli.outputs import check_output, write_output
from paceline.web.folders import find_runs, read_status
from paceline.web.groups import EvaluatedRun, group_runs
from paceline.web.report import read_evaluations, render


def main(argv: list[str]) -> None:
    parser = Parser(prog="paceline report", description="Write one HTML page that compares runs.")
    parser.add_argument("folders", nargs="+", type=Path, metavar="RUN_OR_SWEEP_DIR")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.html")
    arguments = parser.parse_intermixed_args(argv)
    check_output(arguments.out, "--out")
    found = _find(arguments.folders)
    evaluations = {folder: read_evaluations(folder) for folder in found}
    runs, unevaluated = [], []
    for folder, (name, sweep) in found.items():
        status, (steps, _, returns, _) = read_status(folder)["status"], evaluations[folder]
        if len(returns):
            runs.append(EvaluatedRun(name, folder, status, steps[-1], returns[-1], sweep))
        else:
            unevaluated.append(f"{Path(sweep, name)} is left out: it has no evaluation ({status}).")
    groups, notes = group_runs(runs)
    if not groups:
        raise UsageError("None of these runs has an evaluation yet. Wait for one, or set eval.every.")
    title = ", ".join(folder.resolve().name for folder in arguments.folders)
    write_output(arguments.out, render(title, groups, evaluations, notes + unevaluated).encode())
    peaks = {run.folder: evaluations[run.folder].returns.max() for run in runs}
    best = max(peaks, key=peaks.__getitem__)
    print(f"The highest evaluation, {peaks[best]:,.4g}, is in {best}")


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
