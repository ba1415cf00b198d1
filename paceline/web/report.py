"""Renders the report, a self-contained HTML page that compares groups of runs."""

import re
from statistics import median

from jinja2 import StrictUndefined, Template

from paceline.web.comparison import Comparison
from paceline.web.dashboard import CHART_LIBRARY, STATIC
from paceline.web.groups import SeedGroup, differing_keys, setting_text
from paceline.web.ranking import by_environment
from paceline.web.results import RunResult

SCRIPTS = ("dom.js", "format.js", "charts.js", "compared_curves.js", "report.js")
"""The modules that the report runs, each after those that it imports."""


def render(title: str, runs: list[RunResult], comparison: Comparison) -> str:
    """The template escapes every value that it does not mark as safe, so users' text stays text."""
    script = "\n".join((STATIC / name).read_text("utf-8") for name in SCRIPTS)
    page = Template((STATIC / "report.html").read_text("utf-8"), autoescape=True, undefined=StrictUndefined)
    groups = comparison.groups
    measures = sorted({name for group in groups for name in group.score} - {"return", "length"})
    measured = [group for group in groups if group.score.keys() & measures]
    settings = [[key, *(setting_text(group, key) for group in groups)] for key in differing_keys(groups)]
    codes = [["code", *(group.short_code for group in groups)]] if comparison.code_differs else []
    return page.render(
        title=title,
        comparison=comparison,
        troubled=[run for run in runs if run.reason or run.warnings],
        scores=comparison.rows(["env.id"] if len(by_environment(groups)) > 1 else []),
        seconds={group.label: _median_seconds(group) for group in groups},
        measured=measured,
        measures=[[name, *(group.score.get(name, "–") for group in measured)] for name in measures],
        settings=settings + codes,
        style=(STATIC / "style.css").read_text("utf-8"),
        library=CHART_LIBRARY.read_text("utf-8"),
        script=re.sub(r"(?m)^import .*\n", "", script),  # One file cannot import from others.
    )


def _median_seconds(group: SeedGroup) -> str:
    seconds = [run.evaluations.seconds[-1] for run in group.runs if len(run.evaluations.seconds)]
    return f"{median(seconds):,.0f}" if seconds else "–"
