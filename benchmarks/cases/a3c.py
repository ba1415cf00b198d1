"""A3C on CartPole-v1, against the better of Stable-Baselines3's A2C and Sample Factory."""

from collections.abc import Callable
from functools import partial

from benchmarks import steady
from benchmarks.measurement import Budget, Result, alternate, median
from benchmarks.peer import SAMPLE_FACTORY, SB3
from benchmarks.report import Row

PEERS = (SB3, SAMPLE_FACTORY)
WORK = {"env": "CartPole-v1", "hidden": [64, 64], "batch": 2048, "vector_sizes": [128, 512]}
TARGETS = {"SB3's A2C": 2.3, "Sample Factory": 5.1}
OVERRIDES = (
    "algo=a3c",
    f"env.id={WORK['env']}",
    f"algo.hidden={WORK['hidden']}",
    f"algo.batch_size={WORK['batch']}",
)
SAMPLE_FACTORY_TUNING = [
    "--num_workers=2",
    "--num_envs_per_worker=128",
    "--batched_sampling=True",
    "--rollout=16",
]


def _by_steps(side: Callable[[], Result]) -> Result:
    """A native vector spends a row of the batch on each reset, which is no sample."""
    result = side()
    return {**result, "rate": result["steps"], "ratio": 1}


def run(budget: Budget) -> list[Row]:
    common = {"work": WORK, "seconds": budget.seconds}
    sides = {
        "SB3": partial(SB3.run, "sb3_steady.py", library="stable_baselines3", name="A2C", **common),
        "Paceline": steady.side([*OVERRIDES, "actors.envs=256"], budget.seconds),
        "Sample Factory": partial(
            SAMPLE_FACTORY.run, "sample_factory_appo.py", tuning=SAMPLE_FACTORY_TUNING, **common
        ),
        "Paceline, native": partial(
            _by_steps, steady.side([*OVERRIDES, "actors.envs=1024", "env.native_vector=true"], budget.seconds)
        ),
    }
    sb3, looped, sample_factory, native = alternate(sides, budget.pairs)
    peers = {"SB3's A2C": sb3, "Sample Factory": sample_factory}
    better = max(peers, key=lambda name: median(peers[name], "rate"))
    return [
        *(
            steady.compare("A3C, CartPole, stepping each", looped, name, peers[name], TARGETS[name])
            for name in peers
        ),
        steady.compare("A3C, CartPole, native vector", native, better, peers[better], 5.1),
    ]
