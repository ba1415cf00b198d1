"""Words the results of `paceline eval` for a reader. They are the dicts that `--json` prints."""

import json
from statistics import fmean
from typing import Any

from paceline.core.intervals import CONFIDENCE
from paceline.core.reports import format_return
from paceline.platform.cli.opponents import OUTCOMES

Result = dict[str, Any]
INTERVAL = f"{CONFIDENCE:.0%} interval"


def describe_result(result: Result) -> str:
    returns, baseline = result["returns"], result.get("baseline")
    lines = [f"Mean return {format_return(result['mean_return'])}"]
    if len(returns) > 1:
        ends = f"lowest {format_return(min(returns))}, highest {format_return(max(returns))}"
        lines[0] += f" over {len(returns):,} episodes ({INTERVAL} {_span(result['interval'])}; {ends})"
    if baseline:
        interval = baseline["interval"]
        lines.append(
            f"Baseline return {format_return(baseline['mean_return'])} on the same seeds. "
            f"The policy's difference is {format_return(baseline['difference'])} "
            f"({f'{INTERVAL} {_span(interval)}' if interval else 'one episode gives no interval'})."
        )
    for seat, own in result.get("seats", {}).items():
        games = sum(own[name] for name in OUTCOMES)
        lines.append(
            f"As {seat}: " + ", ".join(f"{name} {own[name]:,} ({own[name] / games:.1%})" for name in OUTCOMES)
        )
    for name in _measures([result]):
        theirs = f" (baseline: {_spread(baseline, name)})" if baseline else ""
        lines.append(f"  {name}: {_spread(result, name)}{theirs}")
    return "\n".join(lines)


def describe_grid(results: list[Result]) -> str:
    """Returns one table with a row for each combination of settings."""
    measures = _measures(results)
    rows = [_grid_row(result, measures) for result in results]
    lines = [[heading for heading, _ in rows[0]], *([cell for _, cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.rjust, line, widths)) for line in lines)


def _grid_row(result: Result, measures: list[str]) -> list[tuple[str, str]]:
    """Returns each cell with its heading. Unlike a dict, this lets a measure have any name."""
    row = [(key, v if isinstance(v, str) else json.dumps(v)) for key, v in result["settings"].items()]
    row += [("mean return", format_return(result["mean_return"])), (INTERVAL, _span(result["interval"]))]
    if baseline := result.get("baseline"):
        row.append(("baseline", format_return(baseline["mean_return"])))
        row.append(("difference", format_return(baseline["difference"])))
        row.append((INTERVAL, _span(baseline["interval"])))
    for seat, own in result.get("seats", {}).items():
        row.append((f"{seat}: {'/'.join(OUTCOMES)}", "/".join(str(own[name]) for name in OUTCOMES)))
    for name in measures:
        row.append((f"{name}: mean (lowest to highest)", _cell(result, name)))
        row += [(f"baseline's {name}", _cell(baseline, name))] if baseline else []
    return row


def _measures(results: list[Result]) -> list[str]:
    players = [player for result in results for player in (result, result.get("baseline")) if player]
    return list(dict.fromkeys(name for player in players for name in player["stats"]))


def _values(result: Result, name: str) -> list[float]:
    return [value for value in result["per_episode"].get(name, []) if value is not None]


def _spread(result: Result, name: str) -> str:
    values, episodes = _values(result, name), len(result["returns"])
    if not values:
        return "in no episode"
    if episodes == 1:
        return _number(values[0])
    text = f"mean {_number(fmean(values))}, lowest {_number(min(values))}, highest {_number(max(values))}"
    return text if len(values) == episodes else f"{text}, in {len(values):,} of {episodes:,} episodes"


def _cell(result: Result, name: str) -> str:
    values = _values(result, name)
    return f"{_number(fmean(values))} ({_number(min(values))} to {_number(max(values))})" if values else "-"


def _number(value: float) -> str:
    """Keeps more digits than a return needs, so that a measure just beyond its limit does not round to it."""
    return f"{value:,.6g}" if abs(value) < 1e5 else f"{value:,.0f}"


def _span(interval: list[float] | None) -> str:
    return " to ".join(map(format_return, interval)) if interval else "-"
