"""Two learners against one on a compute-bound update, and the pause after one of two is killed."""

import tempfile
import time
from functools import partial
from pathlib import Path
from subprocess import DEVNULL

from benchmarks import runs, steady
from benchmarks.continuous_control import overrides_for
from benchmarks.measurement import Budget, alternate, median_ratio
from benchmarks.report import Row, speed_up, spread
from tests.support.processes import workers

PEERS = ()
HEAVY = "algo=td3", "env.id=Pendulum-v1", "algo.hidden=[512,512]", "algo.batch_size=2048", "learner.group=8"
HEAVY += "replay.ratio=2048", "replay.warmup=200", "replay.shards=1", "actors.count=1", "actors.rollout=4"
ONE, TWO = ("learner.threads=1",), ("learner.threads=1", "learner.count=2")


def run(budget: Budget) -> list[Row]:
    rows = []
    for name, work, target in (
        ("512x512, batch 2,048", HEAVY, 1.7),
        ("256x256, batch 256", overrides_for("td3"), None),
    ):
        sides = {f"{name}, {n}": partial(steady.train, [*work, *n], 2 * budget.seconds) for n in (ONE, TWO)}
        one, two = alternate(sides, budget.pairs)
        outcome = speed_up(median_ratio(two, one, "rate"), target)
        rows.append(
            Row(
                f"TD3, {name}, two learners, samples/s",
                spread(two, "rate"),
                f"one: {spread(one, 'rate')}",
                outcome,
            )
        )
    pauses = ", ".join(f"{seconds:.1f}" for seconds in _pauses_after_kills(budget.pairs))
    return [*rows, Row("Seconds from a learner's kill to the new group", pauses)]


def _pauses_after_kills(kills: int) -> list[float]:
    with tempfile.TemporaryDirectory() as name:
        folder, pauses = Path(name), []

        def formed() -> list[float]:
            return [
                event["time"] for event in runs.rows(folder, "events") if "train together" in event["text"]
            ]

        with runs.start("train", *TWO, *steady.ENDLESS, f"run.dir={folder}", stdout=DEVNULL) as process:
            killed = 0.0
            for turn in range(kills + 1):
                while len(formed()) <= turn and process.poll() is None:
                    time.sleep(0.2)
                pauses.append(formed()[turn] - killed)
                if turn < kills:
                    time.sleep(5)
                    killed = time.time()
                    workers(process, "LearnerWorker")[0].kill()
            process.terminate()
    return pauses[1:]
