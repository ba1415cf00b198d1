"""Trains Rainbow on embedded Ray while a random actor, shard or learner is killed about every 30 seconds.

python -m benchmarks.chaos [--minutes 30]
"""

import argparse
import contextlib
import random
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import psutil

from benchmarks.runs import rows, start, summary

TARGET = 475
CALM_SECONDS = 90
KINDS = {"actor": "ray::ActorWorker", "shard": "ray::ShardWorker", "learner": "ray::LearnerWorker"}
SETTINGS = (
    "experiment=rainbow_cartpole",
    "env.id=benchmarks.paced_env:PacedCartPole-v1",
    "env.kwargs.delay=0.005",
    "env.eval_kwargs.delay=0",
    "replay.ratio=4",
    "replay.capacity=50000",
    "learner.group=8",
    "eval.every=10000",
    "checkpoint.seconds=10",
    "run.steps=null",
    "run.target_return=null",
    "wandb.mode=disabled",
)


def named(driver: psutil.Process, title: str) -> list[psutil.Process]:
    found = []
    for process in driver.children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            found += [process] if " ".join(process.cmdline()).startswith(title) else []
    return found


def megabytes(processes: list[psutil.Process]) -> float:
    """Proportional set size, which counts shared pages once."""
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 1e6


def rate(metrics: list[dict[str, float]], key: str, begin: float, end: float) -> float:
    """From the per-second figures, since a restarted learner's own count goes back to its backup."""
    periodic = [row for row in metrics if key in row]
    spans = [(b["time"] - a["time"], b[key]) for a, b in pairwise(periodic) if begin < b["time"] <= end]
    return sum(seconds * value for seconds, value in spans) / sum(seconds for seconds, _ in spans)


def torment(
    driver: psutil.Popen, seconds: float
) -> tuple[list[tuple[str, float]], list[tuple[float, float]], set[psutil.Process]]:
    """The kills and their times, the driver's and the run's memory before each, and every process seen."""
    rng, kills, memory, seen = random.Random(0), [], [], set()
    end = time.time() + seconds
    while time.time() < end and driver.poll() is None:
        family = [driver, *driver.children(recursive=True)]
        seen.update(family)
        memory.append((megabytes([driver]), megabytes(family)))
        kind = rng.choice(list(KINDS))
        if victims := named(driver, KINDS[kind]):
            rng.choice(victims).kill()
            kills.append((kind, time.time()))
        time.sleep(rng.uniform(20, 40))
    return kills, memory, seen | set(driver.children(recursive=True))


def report_recovery(folder: Path, kills: list[tuple[str, float]]) -> None:
    started = [event for event in rows(folder, "events") if event["text"].startswith("Started")]
    recoveries = defaultdict(list)
    for kind, when in kills:
        recoveries[kind].append(
            next(e["time"] - when for e in started if e["time"] > when and kind in e["text"])
        )
    for kind, times in recoveries.items():
        print(
            f"{kind}: {len(times)} kills, ready again after {statistics.median(times):.1f} s "
            f"(longest {max(times):.1f} s)"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        driver = start("train", *SETTINGS, f"run.dir={folder}", stdout=subprocess.DEVNULL)
        try:
            while not any(row["updates"] for row in rows(folder)) and driver.poll() is None:
                time.sleep(1)
            calm_from = time.time()
            time.sleep(CALM_SECONDS)
            chaos_from = time.time()
            kills, memory, seen = torment(driver, 60 * arguments.minutes)
            chaos_until = time.time()
        finally:
            driver.terminate()
            driver.wait()
        left = psutil.wait_procs(seen - {driver}, timeout=10)[1]

        metrics, result = rows(folder), summary(folder)
        print(
            f"{len(kills)} kills, {result['restarts']} restarts, "
            f"{result['env_steps']:,} steps, {len(left)} processes left"
        )
        scores = [row["eval/return"] for row in metrics if "eval/return" in row and row["time"] > chaos_from]
        reached = sum(score >= TARGET for score in scores)
        print(
            f"{reached} of {len(scores)} evaluations under fire reached {TARGET}; "
            f"the last gave {scores[-1]:.0f}"
        )
        for key in ("actors/steps_per_second", "learner/updates_per_second"):
            calm, chaos = (
                rate(metrics, key, calm_from, chaos_from),
                rate(metrics, key, chaos_from, chaos_until),
            )
            print(f"{key}: {calm:,.1f} calm, {chaos:,.1f} under fire ({chaos / calm:.0%} kept)")
        quarter = max(1, len(memory) // 4)
        for name, sizes in zip(("driver", "all processes"), zip(*memory, strict=True), strict=True):
            medians = [
                statistics.median(sizes[i : i + quarter]) for i in range(0, len(sizes) - quarter + 1, quarter)
            ]
            print(f"memory of {name} by quarter, MB: {', '.join(f'{size:,.0f}' for size in medians)}")
        report_recovery(folder, kills)


if __name__ == "__main__":
    main()
