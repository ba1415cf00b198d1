"""Resident memory of a shard full of Atari transitions, at three sizes, projected to a million."""

import json
import sys
from collections.abc import Iterator

import numpy as np
import psutil

from benchmarks.measurement import Budget, Result, run_script
from benchmarks.report import Row
from benchmarks.synthetic import chunks
from paceline.buffers.replay import Replay
from paceline.core.data import Chunk
from paceline.core.task import Field, Task

PEERS = ()
ATARI = Task({"screen": Field((1, 84, 84), "uint8", 1 / 255)}, actions=6, discrete=True, frame_stack=4)
CAPACITIES = (25_000, 50_000, 100_000)
TARGET_GB = 7.5


def run(budget: Budget) -> list[Row]:
    """Once for each size, since memory does not depend on the machine's load."""
    results = [run_script(sys.executable, "-m", __name__, capacity=capacity) for capacity in CAPACITIES]
    stored, resident = (np.array([result[key] for result in results]) for key in ("stored", "resident"))
    slope, intercept = np.polyfit(stored, resident, 1)
    deviation = np.abs((slope * stored + intercept) / resident - 1).max()
    projected = (slope * 1e6 + intercept) / 1e9
    rows = [
        Row(f"Shard process holding {count:,} Atari transitions, MB", f"{size / 1e6:,.0f}")
        for count, size in zip(stored, resident, strict=True)
    ]
    line = f"{slope:,.0f} bytes each + {intercept / 1e6:,.0f} MB"
    verdict = f"target {TARGET_GB} GB: {'met' if projected <= TARGET_GB else 'MISSED'}"
    return [
        *rows,
        Row("Straight line through those", line, outcome=f"every point within {deviation:.1%}"),
        Row("Projected to a million, GB", f"{projected:.2f}", outcome=verdict),
    ]


def _fill(replay: Replay, source: Iterator[Chunk], count: float) -> None:
    while count > 0:
        chunk = next(source)
        replay.add(chunk)
        count -= chunk.size


def measure(capacity: int) -> Result:
    """The whole process, interpreter and compiler included."""
    replay = Replay(ATARI, capacity, exponent=0.5, seed=0)
    # Past wrap-around, since the system only provides a page once it has been written.
    _fill(replay, chunks(ATARI, envs=8, rollout=8, n_step=3, episode_steps=1_000), 1.2 * capacity)
    replay.sample(32)
    return {"stored": replay.size, "resident": psutil.Process().memory_info().rss}


if __name__ == "__main__":
    print(json.dumps(measure(**json.loads(sys.argv[1]))))
