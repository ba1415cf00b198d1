"""Rainbow on Atari Pong with the paper's network, against Tianshou."""

from functools import partial

from benchmarks import steady
from benchmarks.cases import rainbow
from benchmarks.measurement import Budget, alternate
from benchmarks.peer import TIANSHOU
from benchmarks.report import Row

PEERS = (TIANSHOU,)
WORK = {**rainbow.WORK, "env": "ALE/Pong-v5", "hidden": [512], "batch": 32, "ratio": 8, "warmup": 400}


def run(budget: Budget) -> list[Row]:
    seconds = 4 * budget.seconds  # the actors' steps come in bursts, two seconds apart
    sides = {
        "Tianshou": partial(TIANSHOU.run, "tianshou_rainbow.py", work=WORK, seconds=budget.seconds),
        "Paceline": steady.side([*rainbow.overrides_for(WORK), steady.COMPILED], seconds),
    }
    theirs, ours = alternate(sides, budget.pairs)
    return [steady.compare("Rainbow, Pong", ours, "Tianshou", theirs, 1.7)]
