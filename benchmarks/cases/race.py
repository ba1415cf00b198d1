"""Seconds from the command to an evaluation that reaches a score, against Stable-Baselines3.

Both sides evaluate ten episodes equally often. Seeds 0 to 4, whatever --pairs says.
"""

import math
import subprocess
import tempfile
import time
from functools import partial
from itertools import count
from pathlib import Path

from benchmarks import runs, steady
from benchmarks.measurement import Budget, Result, alternate, median
from benchmarks.peer import SB3
from benchmarks.report import Row, speed_up, spread

PEERS = (SB3,)
SEEDS = 5
SB3_THREADS = {"td3_pendulum": 2, "rainbow_lunarlander": 1}


def run(budget: Budget) -> list[Row]:
    return [row for preset in SB3_THREADS for row in race(preset, budget.limit)]


def race(preset: str, limit: float) -> list[Row]:
    sides = {
        "Paceline": partial(_ours, preset, count(), limit),
        "SB3": partial(_theirs, preset, count(), limit),
    }
    ours, theirs = alternate(sides, SEEDS)
    outcome = speed_up(median(theirs, "seconds") / median(ours, "seconds"), 2.5)
    if _reached(ours) <= SEEDS // 2:
        outcome = "MISSED: most of our runs did not get there"
    elif _reached(theirs) < SEEDS:
        outcome = f"at least {outcome}"
    return [
        Row(f"{preset}, seconds to its score", _cell(ours), f"SB3: {_cell(theirs)}", outcome),
        Row(f"{preset}, steps", spread(ours, "steps"), f"SB3: {spread(theirs, 'steps')}"),
        Row(f"{preset}, seconds to the first update", spread(ours, "first_update")),
    ]


def _reached(results: list[Result]) -> int:
    return sum(bool(result["reached"]) for result in results)


def _cell(results: list[Result]) -> str:
    return f"{spread(results, 'seconds')}; {_reached(results)} of {len(results)} got there"


def _ours(preset: str, seeds: count, limit: float) -> Result:
    target = steady.plan_for(f"experiment={preset}").config.run.target_return
    with tempfile.TemporaryDirectory() as folder:
        settings = f"experiment={preset}", f"seed={next(seeds)}", f"run.seconds={limit}", "learner.device=cpu"
        started = time.time()
        runs.start(
            "train", *settings, f"run.dir={folder}", "wandb.mode=disabled", stdout=subprocess.DEVNULL
        ).wait()
        rows, summary = runs.rows(Path(folder)), runs.summary(Path(folder))
    last = [row for row in rows if "eval/return" in row][-1]
    confirmed = [row for row in rows if row.get("eval/confirmation_return", -math.inf) >= target]
    return {
        "seconds": (confirmed or [last])[-1]["time"] - started,
        "steps": last["eval/weights_env_steps"],
        "reached": bool(confirmed),
        "first_update": summary["first_update_seconds"],
    }


def _theirs(preset: str, seeds: count, limit: float) -> Result:
    config = steady.plan_for(f"experiment={preset}").config
    goal = {
        "env": config.env.id,
        "target": config.run.target_return,
        "every": config.eval.every,
        "limit": limit,
    }
    return SB3.run("sb3_race.py", seed=next(seeds), threads=SB3_THREADS[preset], started=time.time(), **goal)
