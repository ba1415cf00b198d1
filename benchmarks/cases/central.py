"""128 actors without torch on an environment that sleeps, and central inference against local."""

import statistics
import tempfile
import time
from functools import partial
from pathlib import Path
from subprocess import DEVNULL

from benchmarks import runs, steady
from benchmarks.cases.scaling import PACED
from benchmarks.measurement import BenchmarkError, Budget, alternate, median_ratio
from benchmarks.report import Row, speed_up, spread
from tests.support.processes import workers

PEERS = ()
ACTORS, DELAY = 128, 0.5  # With shorter steps, this many actors need more than two cores.
CENTRAL = "actors.inference=central"
MANY = PACED, f"actors.count={ACTORS}", f"env.kwargs.delay={DELAY}", "actors.envs=4", "actors.rollout=4"
MANY += "replay.warmup=100", "learner.group=8", "replay.ratio=8"
FAST = "algo=a3c", "actors.envs=32"


def run(budget: Budget) -> list[Row]:
    sides = {"Central": [*FAST, CENTRAL], "Local": FAST}
    central, local = alternate(
        {n: partial(steady.train, s, budget.seconds) for n, s in sides.items()}, budget.pairs
    )
    outcome = speed_up(median_ratio(central, local, "steps"), None)
    return [
        *_many_actors(10 * budget.seconds),
        Row(
            "A3C, CartPole, central, steps/s",
            spread(central, "steps"),
            f"local: {spread(local, 'steps')}",
            outcome,
        ),
    ]


def _many_actors(seconds: float) -> list[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder, started = Path(name), time.time()
        with runs.start(
            "train", *MANY, CENTRAL, *steady.ENDLESS, f"run.dir={folder}", stdout=DEVNULL
        ) as process:
            try:
                while not (full := [row for row in runs.rows(folder) if row["actors/running"] == ACTORS]):
                    if process.poll() is not None:
                        raise BenchmarkError("The run ended before all of its actors had started.")
                    time.sleep(1)
                time.sleep(15 + seconds)
                rows = [row for row in runs.rows(folder) if row["time"] > full[0]["time"] + 15]
                memory = [actor.memory_full_info() for actor in workers(process, "ActorWorker")]
            finally:
                process.terminate()
    rate = (rows[-1]["env_steps"] - rows[0]["env_steps"]) / (rows[-1]["time"] - rows[0]["time"])
    sizes = [
        f"{kind.upper()} {max(getattr(m, kind) for m in memory) / 1e6:.0f}" for kind in ("uss", "pss", "rss")
    ]
    batch = statistics.fmean(row["servers/batch_size"] for row in rows if "servers/batch_size" in row)
    return [
        Row(f"Seconds until {ACTORS} actors collect", f"{full[0]['time'] - started:.0f}"),
        Row(
            "Their steps/s",
            f"{rate:,.0f}",
            outcome=f"{rate * DELAY / ACTORS:.1%} efficiency, {batch:.1f} actions a pass",
        ),
        Row("The largest actor, MB", ", ".join(sizes)),
    ]
