"""Renders the report, a self-contained HTML page that compares groups of runs."""

import json
import re
from html import escape
from statistics import median
from string import Template

from paceline.web.comparison import Comparison, Row
from paceline.web.dashboard import STATIC, chart_library
from paceline.web.groups import SeedGroup, differing_keys, setting_text
from paceline.web.ranking import by_environment
from paceline.web.results import RunResult

SCRIPTS = ("dom.js", "format.js", "charts.js", "compared_curves.js", "report.js")
"""The modules that the report runs, each after those that it imports."""


def render(title: str, runs: list[RunResult], comparison: Comparison) -> str:
    script = "\n".join((STATIC / name).read_text("utf-8") for name in SCRIPTS)
    return Template((STATIC / "report.html").read_text("utf-8")).substitute(
        title=escape(title),
        trouble=_trouble_section(runs),
        verdicts=_items(comparison.verdicts()),
        scores=_scores_table(comparison),
        notes=_items(comparison.notes),
        measures=_measures_section(comparison.groups),
        settings=_settings_table(comparison),
        curves=json.dumps(comparison.charts(("steps", "seconds"))).replace("<", r"\u003c"),
        style=(STATIC / "style.css").read_text("utf-8"),
        library=chart_library().read_text(encoding="utf-8"),
        script=re.sub(r"(?m)^import .*\n", "", script),  # One file cannot import from others.
    )


def _trouble_section(runs: list[RunResult]) -> str:
    def item(run: RunResult) -> str:
        flags = [*([run.status] if run.reason else []), *(["warned"] if run.warnings else [])]
        reasons = "".join(f'<p class="reason">{escape(t)}</p>' for t in (run.reason, *run.warnings) if t)
        return f"<li>{escape(run.title)}{''.join(map(_pill, flags))}{reasons}</li>"

    items = "".join(item(run) for run in runs if run.reason or run.warnings)
    content = f"<h2>Runs that failed or warned</h2><ol>{items}</ol>"
    return f'<section class="card full bad" id="trouble">{content}</section>' if items else ""


def _scores_table(comparison: Comparison) -> str:
    seconds = {group.label: _median_seconds(group) for group in comparison.groups}

    def cells(row: Row) -> list[str]:
        flags = [flag for flag in (row["mark"], "warned" if row["warned"] else "") if flag]
        texts = [*(cell.text for cell in row["cells"].values()), seconds[row["label"]]]
        return [escape(row["label"]) + "".join(map(_pill, flags)), *map(escape, texts)]

    if not (rows := comparison.rows(["env.id"] if len(by_environment(comparison.groups)) > 1 else [])):
        return "<p>No run has an evaluation.</p>"
    return _table(["Runs", *rows[0]["cells"], "Median seconds"], [cells(row) for row in rows])


def _median_seconds(group: SeedGroup) -> str:
    seconds = [run.evaluations.seconds[-1] for run in group.runs if len(run.evaluations.seconds)]
    return f"{median(seconds):,.0f}" if seconds else "–"


def _measures_section(groups: list[SeedGroup]) -> str:
    names = sorted({name for group in groups for name in group.score} - {"return", "length"})
    groups = [group for group in groups if group.score.keys() & names]
    rows = [[name, *(str(group.score.get(name, "–")) for group in groups)] for name in names]
    heading = "<h2>The environment's own measures <small>in the episodes that gave the scores</small></h2>"
    table = _text_table(["Measure", *(group.label for group in groups)], rows)
    return f'<section class="card full" id="measures">{heading}{table}</section>' if names else ""


def _settings_table(comparison: Comparison) -> str:
    groups = comparison.groups
    rows = [[key, *(setting_text(group, key) for group in groups)] for key in differing_keys(groups)]
    if comparison.code_differs:
        rows.append(["code", *(group.short_code for group in groups)])
    return _text_table(["Setting", *(group.label for group in groups)], rows) if rows else "<p>None.</p>"


def _pill(flag: str) -> str:
    return f' <span class="pill" data-status="{escape(flag)}">{escape(flag)}</span>'


def _items(texts: list[str]) -> str:
    return "".join(f"<li>{escape(text)}</li>" for text in texts)


def _text_table(headings: list[str], rows: list[list[str]]) -> str:
    return _table(headings, [[escape(text) for text in row] for row in rows])


def _table(headings: list[str], rows: list[list[str]]) -> str:
    """The headings are text, and the cells are markup."""

    def line(cells: list[str]) -> str:
        pairs = zip(headings, cells, strict=True)
        return "".join(f'<td data-label="{escape(name)}">{cell}</td>' for name, cell in pairs)

    head = "".join(f"<th>{escape(heading)}</th>" for heading in headings)
    return f"<table><thead><tr>{head}</tr></thead>{''.join(f'<tr>{line(row)}</tr>' for row in rows)}</table>"
