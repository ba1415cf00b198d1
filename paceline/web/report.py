"""Renders the report, a self-contained HTML page that compares groups of runs."""

import json
from html import escape
from pathlib import Path
from statistics import median
from string import Template
from typing import NamedTuple

import numpy as np

from paceline.core.reports import format_return
from paceline.web.dashboard import STATIC, chart_library
from paceline.web.groups import SeedGroup, differing_keys, setting_text
from paceline.web.log_reader import LogReader, measures_in, parse_object, read_columns
from paceline.web.pooling import pool, pool_curves


class Evaluations(NamedTuple):
    """One run's evaluations, in order."""

    steps: np.ndarray
    seconds: np.ndarray
    returns: np.ndarray
    measures: dict[str, float]
    """The environment's own numbers in the last evaluation."""


def read_evaluations(folder: Path) -> Evaluations:
    reader, began = LogReader(folder / "metrics.jsonl"), None
    blocks: list[np.ndarray] = []
    last = b"{}"
    while not blocks or reader.behind:
        lines = reader.read()
        began = began or (parse_object(lines[0]).get("time") if lines else None)
        names = ("eval/weights_env_steps", "seconds", "eval/return", "time")
        evaluations = [line for line in lines if b'"eval/return"' in line]
        blocks.append(np.array([*read_columns(evaluations, names).values()]))
        last = evaluations[-1] if evaluations else last
    steps, seconds, returns, clock = np.concatenate(blocks, axis=1)
    points = np.stack([steps, np.where(np.isnan(seconds), clock - (began or 0), seconds), returns])
    steps, seconds, returns = points[:, np.isfinite(points).all(0)]
    return Evaluations(steps, seconds, returns, measures_in(last))


def render(
    title: str, groups: list[SeedGroup], evaluations: dict[Path, Evaluations], notes: list[str]
) -> str:
    played = {group.label: [evaluations[run.folder] for run in group.runs] for group in groups}
    finals = {label: pool(np.array([run.returns[-1] for run in runs])) for label, runs in played.items()}
    groups = sorted(groups, key=lambda group: (group.crashed, -finals[group.label][0]))
    curves = [
        {
            "label": escape(group.label, quote=False),  # Plotly interprets HTML tags in names.
            "steps": pool_curves([(run.steps, run.returns) for run in played[group.label]]),
            "seconds": pool_curves([(run.seconds, run.returns) for run in played[group.label]]),
        }
        for group in groups
    ]
    headings = ["Runs", "Status", "Seeds", "Final return", "95% interval", "Median steps", "Median seconds"]
    return Template((STATIC / "report.html").read_text("utf-8")).substitute(
        title=escape(title),
        scores=_table(headings, [_scores(g, played[g.label], *finals[g.label]) for g in groups]),
        measures=_measures_section({group.label: played[group.label] for group in groups}),
        settings=_settings_table(groups),
        notes="".join(f"<li>{escape(note)}</li>" for note in notes),
        curves=json.dumps(curves).replace("<", r"\u003c"),
        style=(STATIC / "style.css").read_text("utf-8"),
        library=chart_library().read_text(encoding="utf-8"),
        script=(STATIC / "report.js").read_text("utf-8"),
    )


def _scores(group: SeedGroup, played: list[Evaluations], final: float, low: float, high: float) -> list[str]:
    return [
        group.label,
        ", ".join(sorted({run.status for run in group.runs})),
        str(len(played)),
        format_return(final),
        f"{format_return(low)} to {format_return(high)}" if len(played) > 1 else "one seed",
        f"{median(run.steps[-1] for run in played):,.0f}",
        f"{median(run.seconds[-1] for run in played):,.0f}",
    ]


def _measures_section(played: dict[str, list[Evaluations]]) -> str:
    def cell(runs: list[Evaluations], name: str) -> str:
        values = np.array([run.measures[name] for run in runs if name in run.measures])
        if not len(values):
            return "–"
        value, low, high = map(format_return, pool(values))
        return f"{value} ({low} to {high})" if len(values) > 1 else value

    names = sorted({name for runs in played.values() for run in runs for name in run.measures})
    rows = [[name.partition("/")[2], *(cell(runs, name) for runs in played.values())] for name in names]
    heading = "<h2>The environment's own measures <small>in the final evaluations</small></h2>"
    table = _table(["Measure", *played], rows)
    return f'<section class="card full" id="measures">{heading}{table}</section>' if rows else ""


def _settings_table(groups: list[SeedGroup]) -> str:
    rows = [[key, *(setting_text(group, key) for group in groups)] for key in differing_keys(groups)]
    return _table(["Setting", *(group.label for group in groups)], rows) if rows else "<p>None.</p>"


def _table(headings: list[str], rows: list[list[str]]) -> str:
    def line(cells: list[str]) -> str:
        pairs = zip(headings, cells, strict=True)
        return "".join(f'<td data-label="{escape(name)}">{escape(cell)}</td>' for name, cell in pairs)

    head = "".join(f"<th>{escape(heading)}</th>" for heading in headings)
    return f"<table><thead><tr>{head}</tr></thead>{''.join(f'<tr>{line(row)}</tr>' for row in rows)}</table>"
