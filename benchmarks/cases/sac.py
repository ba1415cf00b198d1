"""SAC on HalfCheetah-v5 with one update a step, against Stable-Baselines3 and SBX."""

from benchmarks.continuous_control import compare
from benchmarks.measurement import Budget
from benchmarks.peer import SB3, SBX
from benchmarks.report import Row

PEERS = (SB3, SBX)


def run(budget: Budget) -> list[Row]:
    return compare("sac", budget, {})
