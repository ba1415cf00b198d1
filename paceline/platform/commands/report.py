"""`paceline report`: reads runs, groups their seeds, and writes one page."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from paceline.core.errors import UsageError
from paceline.platform.commands.arguments import Parser
from paceline.platform.commands.outputs import check_output, write_output
from paceline.platform.config.nesting import dotted
from paceline.platform.config.schema import LIMITS, OPERATIONAL
from paceline.web.report import Group, Run, render
from paceline.web.runs import find_runs, headline
from paceline.web.tail import parse_object

SEED = re.compile(r"(^|[,/_-])seed[=_-]?\d+")


def main(argv: list[str]) -> None:
    parser = Parser(prog="paceline report", description="Write one HTML page that compares runs.")
    parser.add_argument("folders", nargs="+", type=Path, metavar="RUN_OR_SWEEP_DIR")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.html")
    arguments = parser.parse_intermixed_args(argv)
    check_output(arguments.out, "--out")
    names: dict[Path, str] = {}
    for folder in arguments.folders:
        if not (found := find_runs(folder.resolve())):
            raise UsageError(f"There is no run in {folder}. Give a local folder of a run or of a sweep.")
        names |= {path: name for name, path in found.items()}
    groups, notes = _read_groups(names)
    if not groups:
        raise UsageError("None of these runs has an evaluation yet. Wait for one, or set eval.every.")
    title = ", ".join(folder.resolve().name for folder in arguments.folders)
    write_output(arguments.out, render(title, groups, notes).encode())
    best = max((run for group in groups for run in group.runs), key=lambda run: run.returns.max())
    print(f"The highest evaluation, {best.returns.max():,.4g}, is in {best.folder}")


def _read_groups(names: dict[Path, str]) -> tuple[list[Group], list[str]]:
    groups: dict[str, Group] = {}
    notes = []
    for folder, name in names.items():
        run, settings = _read_run(folder), _read_settings(folder)
        if run is None or settings is None:
            notes.append(
                f"{name} is left out: it has no {'evaluation' if settings else 'readable config.yaml'}."
            )
            continue
        key = json.dumps(settings, sort_keys=True, default=str)
        if key not in groups:
            label = (
                SEED.sub("", name).strip(",/") or f"{settings.get('algo.name')} on {settings.get('env.id')}"
            )
            taken = any(group.label == label for group in groups.values())
            groups[key] = Group(f"{label} ({len(groups) + 1})" if taken else label, settings, [])
        groups[key].runs.append(run)
    return list(groups.values()), notes


def _read_settings(folder: Path) -> dict[str, Any] | None:
    """Those that set one group apart from another."""
    try:
        settings = yaml.safe_load((folder / "config.yaml").read_bytes())
    except (OSError, yaml.YAMLError):
        return None
    if not isinstance(settings, dict):
        return None
    ignored, kept = ("seed", *OPERATIONAL), (*LIMITS, "runtime.name")
    return {
        key: value for key, value in dotted(settings).items() if key in kept or not key.startswith(ignored)
    }


def _read_run(folder: Path) -> Run | None:
    with (folder / "metrics.jsonl").open("rb") as log:
        rows = [row for row in map(parse_object, log) if "time" in row]
    points = [
        (row["eval/weights_env_steps"], row.get("seconds", row["time"] - rows[0]["time"]), row["eval/return"])
        for row in rows
        if "eval/return" in row
    ]
    return Run(folder, headline(folder)["status"], *np.array(points, float).T) if points else None
