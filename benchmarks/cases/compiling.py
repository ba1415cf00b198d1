"""How long TD3's update takes to compile beside training on Ray, and how much memory that adds."""

import os
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from unittest import mock

import psutil

from benchmarks import runs, steady
from benchmarks.continuous_control import overrides_for
from benchmarks.measurement import BenchmarkError, Budget
from benchmarks.report import Row

PEERS = ()


def run(budget: Budget) -> list[Row]:
    settings = *overrides_for("td3"), *steady.ENDLESS, steady.COMPILED
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, XDG_CACHE_HOME=f"{folder}/cache"),
        runs.start("train", *settings, f"run.dir={folder}/run", stdout=subprocess.DEVNULL) as process,
    ):
        try:
            peak, rows = 0, []
            while not (rows and steady.is_compiled(rows[-1])):
                if process.poll() is not None or (rows and rows[-1]["time"] - rows[0]["time"] > budget.limit):
                    raise BenchmarkError("The update was not compiled.")
                time.sleep(0.5)
                peak = max(peak, _memory(process))
                rows = [row for row in runs.rows(Path(folder, "run")) if row["updates"]]
            time.sleep(budget.seconds)
            after = _memory(process)
            time.sleep(10 * budget.seconds)
            later = _memory(process)
        finally:
            process.terminate()
    seconds = rows[-1]["time"] - rows[0]["time"]
    return [
        Row("TD3, seconds to compile", f"{seconds:.0f}", "", f"{rows[-1]['updates']:,} updates meanwhile"),
        Row("The whole run's MB at their peak while compiling", f"{peak / 1e6:,.0f}"),
        Row(
            f"Its MB afterwards, and {10 * budget.seconds:g} s later",
            f"{after / 1e6:,.0f} and {later / 1e6:,.0f}",
        ),
    ]


def _memory(process: psutil.Process) -> int:
    total = 0
    for member in [process, *process.children(recursive=True)]:
        with suppress(psutil.Error):  # The compiler's processes come and go.
            total += member.memory_full_info().pss
    return total
