"""Measures what a large checkpoint, a frozen shard and a store that hangs cost a run on Ray.

python -m benchmarks.stalls [checkpoint] [shard] [store]     # The last needs SeaweedFS's `weed`.
"""

import argparse
import json
import signal
import tempfile
import threading
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import psutil

import paceline
from benchmarks.chaos import named
from paceline.platform.runtimes.scheduling.scheduler import Scheduler
from tests.support.seaweed import s3_server

SETTINGS = {
    "env.id": "benchmarks.paced_env:PacedCartPole-v1",
    "env.kwargs.delay": 0.002,
    "actors.envs": 2,
    "learner.group": 2,
    "replay.ratio": 4,
    "replay.warmup": 200,
    "eval.every": None,
    "run.steps": None,
    "wandb.mode": "disabled",
}
OUTAGE_SECONDS = 300


class Watched:
    """A run in this process, whose scheduler notes when it hears of each trained group."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings, self.groups, self.row = SETTINGS | settings, [], {}

    def during(self, experiment: Callable[[], None]) -> None:
        trained = Scheduler._trained

        def note(scheduler: Scheduler, result: Any) -> None:
            self.groups += [time.monotonic()] if result[0].updates else []
            trained(scheduler, result)

        def follow(row: dict[str, float]) -> bool:
            self.row = row
            return not thread.is_alive()

        thread = threading.Thread(target=experiment, daemon=True)
        thread.start()
        with mock.patch.object(Scheduler, "_trained", note):
            paceline.train(settings=self.settings, callbacks=[follow])

    def watch(self, name: str, until: Callable[[], object] | float) -> None:
        first, started = len(self.groups), time.monotonic()
        time.sleep(until) if isinstance(until, int | float) else wait_until(until)
        times = [started, *self.groups[first:], time.monotonic()]
        seconds, pause = times[-1] - started, max(b - a for a, b in pairwise(times))
        print(f"> {name}: {seconds:.0f} s, {(len(times) - 2) / seconds:.2f} groups/s, pause {pause:.2f} s")


def wait_until(condition: Callable[[], object]) -> None:
    while not condition():
        time.sleep(0.05)


def checkpoint(folder: Path) -> None:
    noise = {
        "env.id": "benchmarks.paced_env:PacedNoise",
        "algo.convolutions": [[2, 8, 8]],
        "algo.hidden": [8],
    }
    sizes = {"replay.capacity": 20_000, "algo.batch_size": 8, "replay.ratio": 1, "checkpoint.seconds": 60}
    run = Watched({"run.dir": folder, "checkpoint.replay": True, **noise, **sizes})

    def saving() -> bool:
        return any(folder.glob("checkpoints/replay.partial*"))

    def experiment() -> None:
        wait_until(lambda: run.row.get("replay/fill", 0) > 0.99 and not saving())
        for _ in range(3):
            run.watch("Up to the start of a checkpoint", saving)
            run.watch("While replay is written", lambda: not saving())
        size = np.sum([path.stat().st_size for path in folder.glob("checkpoints/replay-*/*")])
        print(f"> Saved replay takes {size / 1e9:.2f} GB")

    run.during(experiment)


def shard(folder: Path) -> None:
    run = Watched({"run.dir": folder, "runtime.timeout": 60})

    def experiment() -> None:
        wait_until(lambda: len(run.groups) > 200)
        run.watch("Before", 30)
        named(psutil.Process(), "ray::ShardWorker")[0].send_signal(signal.SIGSTOP)
        run.watch("With one of two shards frozen", 30)
        run.watch("Through its replacement", 45)

    run.during(experiment)


def store(folder: Path) -> None:
    with s3_server(folder) as (files, server):
        run = Watched({"run.dir": "s3://runs/outage", "checkpoint.seconds": 20})

        def uploaded_steps() -> int:
            files.invalidate_cache()
            try:
                newest = max(files.glob("runs/outage/checkpoints/state-*/manifest.json"))
                return json.loads(files.cat_file(newest))["progress"]["env_steps"]
            except FileNotFoundError:  # A newer checkpoint has just replaced the one that was listed.
                return 0

        def experiment() -> None:
            wait_until(lambda: len(run.groups) > 200)
            run.watch("Before", 60)
            server.send_signal(signal.SIGSTOP)
            run.watch("With the store frozen", OUTAGE_SECONDS)
            server.send_signal(signal.SIGCONT)
            steps = run.row["env_steps"]
            run.watch("Until the store has a checkpoint from after that", lambda: uploaded_steps() > steps)

        run.during(experiment)


def main() -> None:
    experiments = {experiment.__name__: experiment for experiment in (checkpoint, shard, store)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(experiments))
    for name in parser.parse_args().names:
        with tempfile.TemporaryDirectory() as folder:
            experiments[name](Path(folder))


if __name__ == "__main__":
    main()
