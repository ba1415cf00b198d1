"""The seconds from the command to the first update, on Ray and inline."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import runs
from benchmarks.measurement import BenchmarkError, Budget, Result, alternate, median, median_ratio
from benchmarks.report import Row, at_most

PEERS = ()
PRESETS = ("td3_pendulum", "rainbow_cartpole")
TARGET = 2


def run(budget: Budget) -> list[Row]:
    rows = []
    for preset in PRESETS:
        sides = {runtime: partial(_first_update, preset, runtime) for runtime in ("ray", "inline")}
        ray, inline = alternate(sides, budget.pairs)
        seconds = f"{median(ray, 'seconds'):.1f}", f"inline: {median(inline, 'seconds'):.1f}"
        outcome = at_most(median_ratio(ray, inline, "seconds"), TARGET)
        rows.append(Row(f"{preset}, seconds to the first update", *seconds, outcome))
    return rows


def _first_update(preset: str, runtime: str) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        settings = f"experiment={preset}", f"runtime={runtime}", f"run.dir={folder}", "run.updates=1"
        process = runs.start("train", *settings, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        output, _ = process.communicate()
        if process.returncode:
            raise BenchmarkError(f"paceline train failed:\n{output[-3000:]}")
        return {"seconds": runs.summary(Path(folder))["first_update_seconds"]}
