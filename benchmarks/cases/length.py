"""Speed and memory at the start of a run, and after ten times as long. Replay is full throughout."""

import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks import runs, steady
from benchmarks.measurement import BenchmarkError, Budget
from benchmarks.report import Row

PEERS = ()
OVERRIDES = ("actors.envs=64", "replay.ratio=1", "replay.capacity=10000", *steady.ENDLESS)


def run(budget: Budget) -> list[Row]:
    with (
        tempfile.TemporaryDirectory() as folder,
        runs.start("train", *OVERRIDES, f"run.dir={folder}", stdout=subprocess.DEVNULL) as process,
    ):
        try:
            while not any(row.get("replay/fill", 0) > 0.99 for row in runs.rows(Path(folder))):
                if process.poll() is not None:
                    raise BenchmarkError("paceline train ended early.")
                time.sleep(0.5)
            tenths = [_stretch(process, Path(folder), budget.seconds) for _ in range(10)]
        finally:
            process.terminate()
    return [Row("A run's first tenth", tenths[0]), Row("Its last tenth", tenths[-1])]


def _stretch(process: psutil.Process, folder: Path, seconds: float) -> str:
    first = runs.rows(folder)[-1]
    time.sleep(seconds)
    last = runs.rows(folder)[-1]
    rate = (last["env_steps"] - first["env_steps"]) / (last["time"] - first["time"])
    memory = sum(member.memory_full_info().pss for member in [process, *process.children(recursive=True)])
    return f"{rate:,.0f} steps/s and {memory / 1e6:,.0f} MB in all, at step {last['env_steps']:,}"
