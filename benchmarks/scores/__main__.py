"""Trains each algorithm with its defaults on each task, one run to a core, and draws the curves.

python -m benchmarks.scores
python -m benchmarks.scores --tasks halfcheetah walker2d ant humanoid --algorithms flashsac --seeds 0 1

The same command goes on where it was stopped, and does not repeat a finished run.
"""

import argparse
import os
import sys
from concurrent.futures import ProcessPoolExecutor, as_completed
from importlib.util import find_spec
from itertools import product
from multiprocessing import get_context
from pathlib import Path

from benchmarks.scores.drawing import cells_of, draw, table
from benchmarks.scores.running import Run, train
from benchmarks.scores.tasks import SMALL, TASKS


def train_all(runs: list[Run], jobs: int) -> None:
    """A run that fails is reported, and the others go on."""
    pool = ProcessPoolExecutor(jobs, get_context("spawn"))
    try:
        started = {pool.submit(train, run): run for run in runs}
        for number, future in enumerate(as_completed(started), 1):
            outcome = future.exception() or "done"
            print(f"[{number}/{len(runs)}] {started[future].folder}: {outcome}", file=sys.stderr)
    finally:
        pool.shutdown(cancel_futures=True)


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(SMALL))
    parser.add_argument("--algorithms", nargs="+", default=["sac", "td7", "flashsac"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--steps", type=int, help="another length for every run")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="runs at a time")
    parser.add_argument("--dir", type=Path, default=Path("runs/scores"), help="for the runs and scores.png")
    given = parser.parse_args(argv)
    if not find_spec("matplotlib"):
        parser.error("The picture needs matplotlib. Run: pip install '.[video]'")
    runs = [
        Run(given.dir.resolve(), task, algorithm, seed, given.steps or TASKS[task].steps)
        for seed, task, algorithm in product(
            *map(dict.fromkeys, (given.seeds, given.tasks, given.algorithms))
        )
    ]
    train_all([run for run in runs if not run.is_done], given.jobs)
    if done := [run for run in runs if run.is_done]:
        print(table(cells_of(done)))
        draw(cells_of(done), given.dir / "scores.png")
    return int(len(done) < len(runs))


if __name__ == "__main__":
    sys.exit(main())
