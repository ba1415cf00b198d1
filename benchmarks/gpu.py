"""Samples trained a second on the inline runtime: plain, as graphs, and with bfloat16. `make gpu` runs it."""

import argparse

from benchmarks import steady
from benchmarks.cases import pong, rainbow, td3

WORK = {
    "TD3, HalfCheetah": td3.OVERRIDES,
    "Rainbow, CartPole": rainbow.overrides_for(rainbow.WORK),
    "Rainbow, Pong": rainbow.overrides_for(pong.WORK),
}
MODES = {
    "Plain": ["learner.graph=false"],
    "Graphs": ["learner.graph=true"],
    "Graphs and bf16": ["learner.graph=true", "learner.bf16=true"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--seconds", type=float, default=10)
    arguments = parser.parse_args()
    print(f"| Work | {' | '.join(MODES)} |\n|{'---|' * (len(MODES) + 1)}")
    for name, work in WORK.items():
        results = [
            steady.train([*work, *mode, "runtime=inline"], arguments.seconds, arguments.device)
            for mode in MODES.values()
        ]
        rates = " | ".join(f"{result['rate']:,.0f}" for result in results)
        print(f"| {name} | {rates} |", flush=True)


if __name__ == "__main__":
    main()
