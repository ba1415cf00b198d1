"""TD3 or SAC on HalfCheetah-v5 with one update a step: the work, and the rows that compare it."""

import sys
import time
from collections.abc import Callable
from functools import partial

from benchmarks import steady
from benchmarks.measurement import Budget, Result, alternate, median, median_ratio, run_script
from benchmarks.peer import SB3, SBX
from benchmarks.report import Row, at_most, spread

WORK = {"env": "HalfCheetah-v5", "hidden": [256, 256], "batch": 256, "warmup": 1_000, "group": 128}
TARGETS = {"SB3": 1.8, "SBX": 1.05}
MOST_OVERHEAD = 1.1
SETTLE_SECONDS = 7  # Groups reach their size after about 2,000 updates.


def overrides_for(algo: str) -> tuple[str, ...]:
    return (
        f"algo={algo}",
        f"env.id={WORK['env']}",
        f"algo.hidden={WORK['hidden']}",
        f"algo.batch_size={WORK['batch']}",
        f"replay.ratio={WORK['batch']}",
        f"replay.warmup={WORK['warmup']}",
        "actors.envs=8",
    )


def compare(algo: str, budget: Budget, other_peers: dict[str, Callable[[], Result]]) -> list[Row]:
    name, common = algo.upper(), {"name": algo.upper(), "work": WORK, "seconds": budget.seconds}
    settings = [*overrides_for(algo), steady.COMPILED]
    sides = {
        "SB3": partial(SB3.run, "sb3_steady.py", library="stable_baselines3", **common),
        "Paceline": steady.side(settings, 2 * budget.seconds, SETTLE_SECONDS),
        "Alone": partial(
            run_script, sys.executable, "-m", "benchmarks.alone", overrides=settings, seconds=budget.seconds
        ),
        "SBX": partial(SBX.run, "sb3_steady.py", library="sbx", **common),
        **other_peers,
    }
    results = dict(zip(sides, alternate(sides, budget.pairs), strict=True))
    ours, alone, work = results.pop("Paceline"), results.pop("Alone"), f"{name}, HalfCheetah"
    used, possible = median(ours, "rate") * _flops_per_sample(algo), _matmul_flops()
    return [
        *(steady.compare(work, ours, peer, theirs, TARGETS.get(peer)) for peer, theirs in results.items()),
        Row(
            f"{work}, on Ray against bare updates, samples/s",
            spread(ours, "rate"),
            f"alone: {spread(alone, 'rate')}",
            at_most(median_ratio(alone, ours, "rate"), MOST_OVERHEAD),
        ),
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
    from paceline.learners.common.learner import next_update

    plan, size = steady.plan_for(*overrides_for(algo)), WORK["batch"]
    learner, ones = plan.config.algo.make_learner(plan.task, 0, "cpu"), torch.ones(size)
    observation = {name: torch.zeros(size, *field.shape) for name, field in plan.task.fields.items()}
    with FlopCounterMode(display=False) as counter:
        for _ in range(2):
            next_update(
                learner,
                Batch(observation, torch.zeros(size, plan.task.actions), ones, ones, observation, ones),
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
