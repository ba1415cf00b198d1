"""Running measurements, each in a fresh process, with the sides taking turns."""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
Result = dict[str, float]


class BenchmarkError(Exception):
    """A measurement failed, or the two sides did not do the same work."""


@dataclass(frozen=True)
class Budget:
    pairs: int
    seconds: float
    limit: float
    """Seconds after which a race to a score is given up."""


def local_environment() -> dict[str, str]:
    """With RAY_ADDRESS, one side would train on a cluster and the other here."""
    return {key: value for key, value in os.environ.items() if key != "RAY_ADDRESS"}


def run_process(*command: str | Path) -> str:
    """Its standard output."""
    done = subprocess.run(command, cwd=ROOT, env=local_environment(), capture_output=True, text=True)
    if done.returncode:
        name = " ".join(map(str, command))
        raise BenchmarkError(f"{name} exited with {done.returncode}:\n{(done.stdout + done.stderr)[-3000:]}")
    return done.stdout


def run_script(*command: str | Path, **arguments: Any) -> Result:
    """A script takes its arguments as one JSON object, and prints another as its last line."""
    return json.loads(run_process(*command, json.dumps(arguments)).splitlines()[-1])


def alternate(sides: dict[str, Callable[[], Result]], pairs: int) -> list[list[Result]]:
    """Each side's results. Taking turns spreads a machine's slow spells over all of them."""
    results: dict[str, list[Result]] = {name: [] for name in sides}
    for turn in range(pairs):
        for name, measure in sides.items():
            results[name].append(measure())
            figures = ", ".join(f"{key} {value:,.6g}" for key, value in results[name][-1].items())
            print(f"[{turn + 1}/{pairs}] {name}: {figures}", file=sys.stderr)
    return list(results.values())


def median(results: list[Result], key: str) -> float:
    return statistics.median(result[key] for result in results)


def median_ratio(numerators: list[Result], denominators: list[Result], key: str) -> float:
    """Over pairs, whose two halves ran one straight after the other."""
    return statistics.median(a[key] / b[key] for a, b in zip(numerators, denominators, strict=True))
