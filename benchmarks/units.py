"""Counts the steps that each algorithm needs with default settings, in a task's own units and in others.

python -m benchmarks.units [rainbow a3c ppo td3 sac] [--seeds 0 1 2 3 4]
"""

import argparse
import contextlib
import io
import math
import statistics
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import paceline
from benchmarks.runs import summary

CARTPOLE, PENDULUM = ("CartPole-v1", 4, 475), ("Pendulum-v1", 3, -200)
TASKS = {"rainbow": CARTPOLE, "a3c": CARTPOLE, "ppo": CARTPOLE, "td3": PENDULUM, "sac": PENDULUM}
EVALUATION_STEPS = {"rainbow": 1000, "a3c": 2000, "ppo": 2000, "td3": 500, "sac": 500}
MOST_EVALUATIONS = 100


def other_units(dimensions: int, seed: int) -> dict[str, Any]:
    """Scales the dimensions from 1e-3 to 1e3 in a random order. Odd seeds pay 1e4 times, and others 1e-4."""
    rng = np.random.default_rng(seed)
    scale = rng.permutation(np.logspace(-3, 3, dimensions))
    return {
        "name": "tests.support.habits:Units",
        "scale": scale.tolist(),
        "shift": (scale * rng.uniform(-10, 10, dimensions)).tolist(),
        "reward_scale": 1e4 if seed % 2 else 1e-4,
    }


def steps_to_solve(algo: str, seed: int, plain: bool) -> float:
    """Returns infinity for a run that does not reach its target."""
    env, dimensions, target = TASKS[algo]
    units = (
        {"name": "tests.support.habits:Units", "reward_scale": 1} if plain else other_units(dimensions, seed)
    )
    target *= units["reward_scale"]
    settings = {
        "algo": algo,
        "seed": seed,
        "runtime": "inline",
        "env.wrappers": [units],
        "eval.every": EVALUATION_STEPS[algo],
        "run.steps": MOST_EVALUATIONS * EVALUATION_STEPS[algo],
        "run.target_return": target,
        "learner.threads": 1,
        "wandb.mode": "disabled",
    }
    with tempfile.TemporaryDirectory() as folder:
        with contextlib.redirect_stdout(io.StringIO()):
            result = paceline.train(env, settings | {"run.dir": folder})
        for warning in summary(Path(folder))["warnings"]:
            print(f"{algo}, seed {seed}: {warning}")
    return result.env_steps if result.env_steps < settings["run.steps"] else math.inf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("algorithms", nargs="*", default=list(TASKS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4])
    arguments = parser.parse_args()
    print(
        "| Algorithm | Thousands of steps, by seed | In other units | Ratio of medians |\n|---|---|---|---|"
    )
    for algo in arguments.algorithms:
        plain, other = ([steps_to_solve(algo, seed, p) for seed in arguments.seeds] for p in (True, False))
        cells = [", ".join(f"{steps / 1e3:.3g}" for steps in side) for side in (plain, other)]
        ratio = statistics.median(other) / statistics.median(plain)
        print(f"| {algo} | {' | '.join(cells)} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main()
