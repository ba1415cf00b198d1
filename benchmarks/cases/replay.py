"""Sample 256 of a million transitions, with importance weights, and update their priorities."""

import json
import sys
import time

import numpy as np

from benchmarks.measurement import BenchmarkError, Budget, Result, alternate, median_ratio, run_script
from benchmarks.peer import CPPRB
from benchmarks.report import Row, speed_up, spread
from paceline.buffers.replay import Replay
from paceline.core.task import VECTOR, Field, Task
from tests.support.synthetic import chunks

PEERS = (CPPRB,)
WORK = {"capacity": 1_000_000, "batch": 256, "width": 4, "alpha": 0.5, "beta": 0.4, "rounds": 4_000}
TARGET = 3


def run(budget: Budget) -> list[Row]:
    sides = {
        "cpprb": lambda: CPPRB.run("cpprb_replay.py", **WORK),
        "Paceline replay": lambda: run_script(sys.executable, "-m", __name__, **WORK),
        "A tenth the size": lambda: run_script(
            sys.executable, "-m", __name__, **WORK | {"capacity": 100_000}
        ),
    }
    theirs, ours, smaller = alternate(sides, budget.pairs)
    if any(result["stored"] < 0.99 * WORK["capacity"] for result in theirs + ours):
        raise BenchmarkError(f"A buffer was not full: {theirs + ours}")
    return [
        Row(
            "Replay sample + update, 256 of 1M, CPU µs",
            spread(ours, "microseconds"),
            f"cpprb: {spread(theirs, 'microseconds')}",
            speed_up(median_ratio(theirs, ours, "microseconds"), TARGET),
        ),
        Row("The same of 100,000", spread(smaller, "microseconds")),
    ]


def measure(capacity: int, batch: int, width: int, alpha: float, beta: float, rounds: int) -> Result:
    rng = np.random.default_rng(0)
    task = Task({VECTOR: Field((width,), "float32")}, actions=2, discrete=True)
    replay, added = Replay(task, capacity, alpha, seed=0), 0
    source = chunks(task, envs=512, rollout=64, n_step=3, episode_steps=200)
    while added < capacity:
        chunk = next(source)
        chunk.data.rows.priority[:] = rng.exponential(size=chunk.size)
        replay.add(chunk)
        added += chunk.size

    def seconds_for(all_priorities: np.ndarray) -> float:
        started = time.process_time()
        for priorities in all_priorities:
            transitions, keys, probabilities = replay.sample(batch)
            transitions.weight[:] = (probabilities.min() / probabilities) ** beta
            replay.update_priorities(keys, priorities)
        return time.process_time() - started

    priorities = rng.exponential(size=(rounds, batch)).astype(np.float32)
    seconds_for(priorities[: rounds // 10])
    return {"microseconds": 1e6 * seconds_for(priorities) / rounds, "stored": replay.size}


if __name__ == "__main__":
    print(json.dumps(measure(**json.loads(sys.argv[1]))))
