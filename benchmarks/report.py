"""The Markdown that a run prints."""

import os
import platform
import statistics
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.measurement import Budget, Result
from benchmarks.peer import Peer

OUR_PACKAGES = ("paceline", "ray", "torch", "numpy", "numba", "gymnasium")


class Row(NamedTuple):
    measure: str
    paceline: str
    peer: str = ""
    outcome: str = ""


def spread(results: list[Result], key: str) -> str:
    """The median, then the range."""
    values = [result[key] for result in results]
    return f"{statistics.median(values):,.0f} ({min(values):,.0f}–{max(values):,.0f})"


def speed_up(factor: float, target: float | None) -> str:
    verdict = f" (target {target:g}x: {'met' if factor >= target else 'MISSED'})" if target else ""
    return f"{factor:.2f}x{verdict}"


def at_most(factor: float, target: float) -> str:
    return f"{factor:.2f}x (target at most {target:g}x: {'met' if factor <= target else 'MISSED'})"


def table(rows: list[Row]) -> str:
    lines = [Row("Measure", "Paceline", "Peer", "Outcome"), Row(*["---"] * len(Row._fields)), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def describe_machine(peers: list[Peer], budget: Budget) -> str:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    ours = ", ".join(f"{name} {version(name)}" for name in OUR_PACKAGES)
    lines = [
        f"Hardware: {_processor()}, {cores} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"no GPU used; load average {psutil.getloadavg()[0]:.1f} at the start.",
        f"Software: {platform.system()}, Python {platform.python_version()}, {ours}.",
        *(f"{peer.name}: {peer.versions()}." for peer in peers),
        f"Timings: median (range) of {budget.pairs} turns each; training is timed for {budget.seconds:g} s.",
    ]
    return "\n".join(f"- {line}" for line in lines)


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())
