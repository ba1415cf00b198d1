"""Rainbow on CartPole-v1, all six parts, against RLlib and Tianshou.

RLlib runs on its old API stack, because the new one ignores `noisy` and has a smaller value stream.
"""

from functools import partial

from benchmarks import steady
from benchmarks.measurement import Budget, alternate
from benchmarks.peer import RLLIB, TIANSHOU
from benchmarks.report import Row

PEERS = (RLLIB, TIANSHOU)
WORK = {
    "env": "CartPole-v1",
    "hidden": [128, 128],
    "atoms": 51,
    "n_step": 3,
    "batch": 64,
    "ratio": 16,
    "capacity": 100_000,
    "warmup": 1_000,
}


def overrides_for(work: dict) -> list[str]:
    keys = {"env": "env.id", "batch": "algo.batch_size"}
    keys |= {name: f"algo.{name}" for name in ("hidden", "atoms", "n_step")}
    keys |= {name: f"replay.{name}" for name in ("ratio", "capacity", "warmup")}
    return ["algo=rainbow", *(f"{key}={work[name]}" for name, key in keys.items())]


def run(budget: Budget) -> list[Row]:
    sides = {
        "RLlib": partial(RLLIB.run, "rllib_rainbow.py", work=WORK, seconds=budget.seconds),
        "Paceline": steady.side([*overrides_for(WORK), steady.COMPILED], budget.seconds),
        "Tianshou": partial(TIANSHOU.run, "tianshou_rainbow.py", work=WORK, seconds=budget.seconds),
    }
    rllib, ours, tianshou = alternate(sides, budget.pairs)
    return [
        steady.compare("Rainbow, CartPole", ours, "RLlib", rllib, 12.1),
        steady.compare("Rainbow, CartPole", ours, "Tianshou", tianshou, 2.5),
    ]
