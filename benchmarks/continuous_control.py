"""TD3 or SAC on HalfCheetah-v5 with one update a step: the work, and the rows that compare it."""

import time
from collections.abc import Callable
from functools import partial

from benchmarks import steady
from benchmarks.measurement import Budget, Result, alternate, median
from benchmarks.peer import SB3, SBX
from benchmarks.report import Row

WORK = {"env": "HalfCheetah-v5", "hidden": [256, 256], "batch": 256, "warmup": 1_000, "group": 128}
TARGETS = {"SB3": 2, "SBX": 1.1}


def overrides_for(algo: str) -> tuple[str, ...]:
    return (
        f"algo={algo}",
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


def compare(algo: str, budget: Budget, other_peers: dict[str, Callable[[], Result]]) -> list[Row]:
    name, common = algo.upper(), {"name": algo.upper(), "work": WORK, "seconds": budget.seconds}
    sides = {
        "SB3": partial(SB3.run, "sb3_steady.py", library="stable_baselines3", **common),
        "Paceline": steady.side(overrides_for(algo), 2 * budget.seconds),  # A group takes half a second.
        "SBX": partial(SBX.run, "sb3_steady.py", library="sbx", **common),
        **other_peers,
    }
    results = dict(zip(sides, alternate(sides, budget.pairs), strict=True))
    ours, work = results.pop("Paceline"), f"{name}, HalfCheetah"
    used, possible = median(ours, "rate") * _flops_per_sample(algo), _matmul_flops()
    return [
        *(steady.compare(work, ours, peer, theirs, TARGETS.get(peer)) for peer, theirs in results.items()),
        Row(
            f"{name}, GFLOP/s",
            f"{used / 1e9:.0f}",
            f"all cores: {possible / 1e9:.0f}",
            f"{used / possible:.0%}",
        ),
    ]


def _flops_per_sample(algo: str) -> float:
    """Counts matrix products alone, over two updates, which make one of TD3's cycles."""
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    from paceline.core.data import Batch

    plan, size = steady.plan_for(*overrides_for(algo)), WORK["batch"]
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
