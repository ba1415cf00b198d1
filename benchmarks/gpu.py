"""Samples trained a second by every algorithm, in each way that a GPU can run it. `make gpu` runs this."""

import argparse

from benchmarks import steady
from benchmarks.cases import a3c, pong, rainbow
from benchmarks.continuous_control import overrides_for

WORK = {
    "TD3, HalfCheetah": overrides_for("td3"),
    "SAC, HalfCheetah": overrides_for("sac"),
    "TD7, HalfCheetah": overrides_for("td7"),
    "Rainbow, CartPole": rainbow.overrides_for(rainbow.WORK),
    "Rainbow, Pong": rainbow.overrides_for(pong.WORK),
    "A3C, CartPole": [*a3c.OVERRIDES, "actors.envs=256"],
    "PPO, CartPole": [*a3c.OVERRIDES, "algo=ppo", "actors.envs=64"],
}
MODES = {
    "Plain": ["runtime=inline", "learner.graph=false"],
    "Graphs": ["runtime=inline", "learner.graph=true"],
    "Graphs and bf16": ["runtime=inline", "learner.graph=true", "learner.bf16=true"],
    "Graphs on Ray": ["runtime=ray", "learner.graph=true"],
}
LEANRL_STEPS = {"TD3, HalfCheetah": 936, "SAC, HalfCheetah": 725}  # LeanRL's README gives these for one H100.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--seconds", type=float, default=6)
    arguments = parser.parse_args()
    print(f"| Work | {' | '.join(MODES)} | Steps a second on Ray |\n|{'---|' * (len(MODES) + 2)}")
    for name, work in WORK.items():
        results = [
            steady.train([*work, *mode], arguments.seconds, arguments.device) for mode in MODES.values()
        ]
        rates = " | ".join(f"{result['rate']:,.0f}" for result in results)
        published = f" (LeanRL on an H100: {LEANRL_STEPS[name]})" if name in LEANRL_STEPS else ""
        print(f"| {name} | {rates} | {results[-1]['steps']:,.0f}{published} |", flush=True)


if __name__ == "__main__":
    main()
