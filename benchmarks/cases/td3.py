"""TD3 on HalfCheetah-v5 with one update a step, against Stable-Baselines3 and SBX."""

import time
from functools import partial

from benchmarks import steady
from benchmarks.measurement import Budget, alternate, median
from benchmarks.peer import SB3, SBX
from benchmarks.report import Row

PEERS = (SB3, SBX)
WORK = {"env": "HalfCheetah-v5", "hidden": [256, 256], "batch": 256, "warmup": 1_000, "group": 128}
OVERRIDES = (
    "algo=td3",
    f"env.id={WORK['env']}",
    f"algo.hidden={WORK['hidden']}",
    f"algo.batch_size={WORK['batch']}",
    f"replay.ratio={WORK['batch']}",
    f"replay.warmup={WORK['warmup']}",
    f"learner.group={WORK['group']}",
    "actors.envs=8",
    "actors.rollout=8",
    "replay.shards=1",
)


def run(budget: Budget) -> list[Row]:
    sides = {
        "SB3": partial(SB3.run, "sb3_steady.py", name="td3", work=WORK, seconds=budget.seconds),
        "Paceline": steady.side(OVERRIDES, 2 * budget.seconds),  # a group takes about half a second
        "SBX": partial(SBX.run, "sb3_steady.py", name="sbx", work=WORK, seconds=budget.seconds),
    }
    sb3, ours, sbx = alternate(sides, budget.pairs)
    used, possible = median(ours, "rate") * _flops_per_sample(), _matmul_flops()
    return [
        steady.compare("TD3, HalfCheetah", ours, "SB3", sb3, 1.5),
        steady.compare("TD3, HalfCheetah", ours, "SBX", sbx, 1),
        Row(
            "TD3, GFLOP/s", f"{used / 1e9:.0f}", f"all cores: {possible / 1e9:.0f}", f"{used / possible:.0%}"
        ),
    ]


def _flops_per_sample() -> float:
    """In matrix products, over the two updates that make a cycle."""
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    from paceline.core.data import Batch

    plan, size = steady.plan_for(*OVERRIDES), WORK["batch"]
    learner, ones = plan.config.algo.make_learner(plan.task, 0, "cpu"), torch.ones(size)
    observation = {name: torch.zeros(size, *field.shape) for name, field in plan.task.fields.items()}
    with FlopCounterMode(display=False) as counter:
        for _ in range(2):
            learner.update(
                Batch(observation, torch.zeros(size, plan.task.actions), ones, ones, observation, ones)
            )
    return counter.get_total_flops() / 2 / size


def _matmul_flops(side: int = 1024) -> float:
    import torch

    matrix, seconds = torch.rand(side, side), []
    for _ in range(30):
        started = time.perf_counter()
        matrix @ matrix
        seconds.append(time.perf_counter() - started)
    return 2 * side**3 / sorted(seconds)[len(seconds) // 2]
