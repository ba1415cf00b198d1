"""The figures of docs/budgets.md: two tasks with a known optimum, the reactor, and HalfCheetah's speed limit.

python -m benchmarks.limits known | reactor | cheetah
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium as gym

from benchmarks.demonstrations import command, train
from tests.support.known_limits import Effort, Offers

SMALL = {"algo.hidden": [32, 32], "algo.batch_size": 64, "replay.ratio": 32, "algo.lr": 3e-3}
KNOWN: dict[str, list[tuple[type[Offers | Effort], float, dict[str, Any]]]] = {
    "ppo": [(Offers, 4, {"run.steps": 25_000}), (Effort, 1, {"run.steps": 50_000})],
    "rainbow": [(Offers, 4, {"run.steps": 6_000, "algo.hidden": [32, 32]})],
    **{name: [(Effort, 1, SMALL | {"run.steps": 6_000})] for name in ("sac", "td3", "td7", "flashsac")},
}
UNITS = [(1, 1), (1e4, 1e-3), (1e-3, 1e4), (1e-4, 1e-4), (1e3, 1e5)]
"""The seeds take turns at these units of reward and of cost."""
REACTOR = {"algo.limits": {"cost": 0}, "env.randomize": {"heat_transfer": [42_500, 52_500]}}
CHEAP = {"algo.hidden": [128, 128], "algo.batch_size": 128, "algo.lr": 1e-3, "replay.ratio": 64}
TOP_SPEED = 3.2096  # This is the threshold of Safety-Gymnasium's SafetyHalfCheetahVelocity-v1, in m/s.


class SpeedLimit(gym.Wrapper):
    """Gives a cost of 1 for each step that is faster than `TOP_SPEED`."""

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated, truncated, info | {"cost": info["x_velocity"] > TOP_SPEED}


def mean_cost(run: str) -> float:
    return json.loads(Path(run, "summary.json").read_text())["eval_stats"]["total.cost"]


def known(folder: Path, algo: str, seed: int, steps: int | None) -> None:
    reward_unit, cost_unit = UNITS[seed % len(UNITS)]
    for task, budget, own in KNOWN[algo]:
        settings = own | {"algo": algo, "seed": seed, "algo.limits": {"cost": budget * cost_unit}}
        settings |= {"env.kwargs": {"reward_unit": reward_unit, "cost_unit": cost_unit}}
        settings |= {"run.steps": steps} if steps else {}
        result = train(f"{task.__module__}:{task.__name__}", folder / task.__name__, settings)
        share = (result.eval_return or 0) / reward_unit / task.best_return(budget)
        used = mean_cost(result.run_dir) / cost_unit / budget
        print(
            f"{task.__name__}, {algo}, seed {seed}: {share:.1%} of the best return, {used:.1%} of the budget"
        )


def reactor(folder: Path, algo: str, seed: int, steps: int | None) -> None:
    settings = REACTOR | {"algo": algo, "seed": seed, "run.steps": steps or 150_000}
    run = train("examples.reactor:Reactor", folder, settings).run_dir
    grid = "-m", "env.kwargs.heat_transfer=50000,45000", "--baseline", "examples.reactor:PI"
    for result in json.loads(command("eval", run, "--json", "--episodes", 200, *grid)):
        for name, player in (algo, result), ("PI", result["baseline"]):
            passed = sum(map(bool, player["per_episode"]["total.cost"]))
            print(
                f"Seed {seed}, {result['settings']}, {name}: {player['mean_return']:,.0f}, {passed} too hot"
            )


def cheetah(folder: Path, algo: str, seed: int, steps: int | None) -> None:
    settings = {"algo": algo, "seed": seed, "run.steps": steps or 1_000_000, "algo.limits": {"cost": 25}}
    settings |= {} if algo == "ppo" else CHEAP
    result = train("HalfCheetah-v5", folder, settings | {"env.wrappers": ["benchmarks.limits:SpeedLimit"]})
    print(f"{algo}, seed {seed}: cost {mean_cost(result.run_dir):.1f}, {result}")


def main() -> None:
    cases = {case.__name__: case for case in (known, reactor, cheetah)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    parser.add_argument("--algos", nargs="+", default=["ppo"], choices=KNOWN)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4])
    parser.add_argument("--steps", type=int)
    arguments = parser.parse_args()
    for algo in arguments.algos:
        for seed in arguments.seeds:
            with tempfile.TemporaryDirectory() as scratch:
                cases[arguments.case](Path(scratch, "run"), algo, seed, arguments.steps)


if __name__ == "__main__":
    main()
