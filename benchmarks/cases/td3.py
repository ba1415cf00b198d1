"""TD3 on HalfCheetah-v5 with one update a step, against Stable-Baselines3, SBX and rl-tools."""

import os
from functools import partial

from benchmarks.continuous_control import WORK, compare
from benchmarks.measurement import Budget
from benchmarks.peer import RL_TOOLS, SB3, SBX
from benchmarks.report import Row

PEERS = (SB3, SBX, RL_TOOLS)


def run(budget: Budget) -> list[Row]:
    rl_tools = partial(RL_TOOLS.run, "rltools_td3.py", work=WORK)
    # MKL reads its number of threads once, so each number is tried in a process of its own.
    threads = max({1, len(os.sched_getaffinity(0))}, key=lambda n: rl_tools(seconds=2, threads=n)["rate"])
    return compare("td3", budget, {"rl-tools": partial(rl_tools, seconds=budget.seconds, threads=threads)})
