"""Recurrent PPO on CartPole against sb3-contrib's RecurrentPPO, with one LSTM for policy and critic."""

from functools import partial

from benchmarks import steady
from benchmarks.cases import ppo
from benchmarks.measurement import Budget, alternate
from benchmarks.peer import SB3
from benchmarks.report import Row

PEERS = (SB3,)
WORK = {"env": "CartPole-v1", "hidden": [64, 64], "batch": 1024, "epochs": 4, "minibatches": 4}
WORK |= {"vector_sizes": [32], "lstm": 64}
# Ours also has an embedding, takes the previous action and reward, and shows the heads the embedding too.
EXTRA_PARAMETERS = 5 * 64 + 4 * 64 * (64 + 3 - 4) + 2 * 64 * 64


def run(budget: Budget) -> list[Row]:
    overrides = [*ppo.overrides_for(WORK), "algo.recurrent=lstm", f"algo.memory_width={WORK['lstm']}"]
    peer = {"library": "sb3_contrib", "name": "RecurrentPPO", "work": WORK, "seconds": budget.seconds}
    sides = {
        "sb3-contrib": partial(SB3.run, "sb3_steady.py", **peer),
        "Paceline": steady.side(overrides, budget.seconds),
    }
    theirs, ours = alternate(sides, budget.pairs)
    return [steady.compare("Recurrent PPO, CartPole", ours, "sb3-contrib", theirs, 3, EXTRA_PARAMETERS)]
