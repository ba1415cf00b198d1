"""One self-contained page that compares groups of runs."""

import json
from dataclasses import dataclass
from html import escape
from pathlib import Path
from statistics import median
from string import Template
from typing import Any

import numpy as np

from paceline.core.reports import format_return
from paceline.web.dashboard import STATIC, chart_library
from paceline.web.pooling import pool, pool_curves


@dataclass(frozen=True)
class Run:
    folder: Path
    status: str
    steps: np.ndarray
    seconds: np.ndarray
    returns: np.ndarray


@dataclass(frozen=True)
class Group:
    """Runs that differ only in their seeds."""

    label: str
    settings: dict[str, Any]
    runs: list[Run]


def render(title: str, groups: list[Group], notes: list[str]) -> str:
    finals = {group.label: pool(np.array([run.returns[-1] for run in group.runs])) for group in groups}
    groups = sorted(groups, key=lambda group: -finals[group.label][0])
    curves = [
        {
            "label": escape(group.label, quote=False),  # the chart library reads tags in names
            "steps": pool_curves([(run.steps, run.returns) for run in group.runs]),
            "seconds": pool_curves([(run.seconds, run.returns) for run in group.runs]),
        }
        for group in groups
    ]
    headings = ["Runs", "Status", "Seeds", "Final return", "95% interval", "Median steps", "Median seconds"]
    return Template((STATIC / "report.html").read_text("utf-8")).substitute(
        title=escape(title),
        scores=_table(headings, [_scores(group, *finals[group.label]) for group in groups]),
        settings=_settings_table(groups),
        notes="".join(f"<li>{escape(note)}</li>" for note in notes),
        curves=json.dumps(curves).replace("<", r"\u003c"),
        style=(STATIC / "style.css").read_text("utf-8"),
        library=chart_library().read_text(encoding="utf-8"),
        script=(STATIC / "report.js").read_text("utf-8"),
    )


def _scores(group: Group, final: float, low: float, high: float) -> list[Any]:
    runs = group.runs
    return [
        group.label,
        ", ".join(sorted({run.status for run in runs})),
        len(runs),
        format_return(final),
        f"{format_return(low)} to {format_return(high)}" if len(runs) > 1 else "one seed",
        f"{median(run.steps[-1] for run in runs):,.0f}",
        f"{median(run.seconds[-1] for run in runs):,.0f}",
    ]


def _settings_table(groups: list[Group]) -> str:
    keys = sorted({key for group in groups for key in group.settings})
    rows = [[key, *(str(group.settings.get(key, "–")) for group in groups)] for key in keys]
    rows = [row for row in rows if len(set(row[1:])) > 1]
    return _table(["Setting", *(group.label for group in groups)], rows) if rows else "<p>None.</p>"


def _table(headings: list[str], rows: list[list[Any]]) -> str:
    def line(tag: str, cells: list[Any]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(str(cell))}</{tag}>' for cell in cells)}</tr>"

    return f"<table>{line('th', headings)}{''.join(line('td', row) for row in rows)}</table>"
