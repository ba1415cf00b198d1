"""PPO with the defaults of Stable-Baselines3, against it and SBX. Each step counts as one sample."""

from functools import partial

from benchmarks import steady
from benchmarks.measurement import Budget, alternate
from benchmarks.peer import SB3, SBX
from benchmarks.report import Row

PEERS = (SB3, SBX)
WORK = {"hidden": [64, 64], "batch": 2048, "epochs": 10, "minibatches": 32, "vector_sizes": [32]}
ENVS = ("CartPole-v1", "HalfCheetah-v5")


def overrides_for(work: dict) -> list[str]:
    return [
        "algo=ppo",
        f"env.id={work['env']}",
        f"algo.batch_size={work['batch']}",
        *(f"algo.{name}={work[name]}" for name in ("hidden", "epochs", "minibatches")),
    ]


def run(budget: Budget) -> list[Row]:
    rows = []
    for env in ENVS:
        work = WORK | {"env": env}
        common = {"name": "PPO", "work": work, "seconds": budget.seconds}
        sides = {
            "SB3": partial(SB3.run, "sb3_steady.py", library="stable_baselines3", **common),
            "Paceline": steady.side([*overrides_for(work), steady.COMPILED], budget.seconds),
            "SBX": partial(SBX.run, "sb3_steady.py", library="sbx", **common),
        }
        sb3, ours, sbx = alternate(sides, budget.pairs)
        rows += [
            steady.compare(f"PPO, {env}", ours, "SB3", sb3, 3),
            steady.compare(f"PPO, {env}", ours, "SBX", sbx, 1.4),
        ]
    return rows
