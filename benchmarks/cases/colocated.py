"""Colocated PPO on pendulums in torch against rsl_rl and skrl, and its memory with ten times the copies."""

import sys
import tempfile
from functools import partial

from benchmarks import steady
from benchmarks.measurement import Budget, alternate, run_process
from benchmarks.peer import RSL_RL, SKRL
from benchmarks.report import Row, at_most
from tests.support.plans import ENDLESS

PEERS = (RSL_RL, SKRL)
SIMULATOR = "env.id=tests.support.simulators:TorchPendulums", "actors.colocate=true"
SCRIPTS = {RSL_RL: "rsl_rl_ppo.py", SKRL: "skrl_ppo.py"}
WORK = {
    "copies": 2048,
    "rollout": 24,
    "epochs": 5,
    "minibatches": 4,
    "hidden": [64, 64],
    "activation": "relu",
}
LOCOMOTION = WORK | {"hidden": [512, 256, 128], "activation": "elu"}
"""The networks with which these peers usually train legged robots."""
FEW_COPIES, MANY_COPIES = 64, 20_480
# The peak that `wait4` reports would count this process's memory too.
TRAIN_AND_SHOW_STATUS = (
    "import sys; from paceline.platform.cli import main; assert not main(sys.argv[1:]); "
    "print(open('/proc/self/status').read())"
)


def overrides_for(work: dict) -> list[str]:
    return [
        "algo=ppo",
        *SIMULATOR,
        f"actors.envs={work['copies']}",
        f"actors.rollout={work['rollout']}",
        *(f"algo.{name}={work[name]}" for name in ("hidden", "activation", "epochs", "minibatches")),
    ]


def speeds(work: dict, budget: Budget) -> list[Row]:
    """Each side is one process. Ours is timed as a short run is, and compiled as a long one is."""
    modes = {"uncompiled": "learner.compile=false", "compiled": steady.COMPILED}
    sides = {
        mode: steady.side([*overrides_for(work), "runtime=inline", setting], budget.seconds, settle=0)
        for mode, setting in modes.items()
    }
    for peer, script in SCRIPTS.items():
        sides[peer.name] = partial(peer.run, script, work=work, seconds=budget.seconds)
    results = dict(zip(sides, alternate(sides, budget.pairs), strict=True))
    name = f"PPO, 2,048 pendulums, {'x'.join(map(str, work['hidden']))}"
    return [
        steady.compare(f"{name}, {mode}", results[mode], peer.name, results[peer.name], 1.5)
        for mode in modes
        for peer in PEERS
    ]


def peak_megabytes(copies: int) -> float:
    """Returns the most memory that an inline run has held after two updates."""
    with tempfile.TemporaryDirectory() as folder:
        settings = *overrides_for(WORK | {"copies": copies}), *ENDLESS, "runtime=inline", "learner.device=cpu"
        arguments = "train", *settings, "run.updates=2", f"run.dir={folder}/run"
        status = run_process(sys.executable, "-c", TRAIN_AND_SHOW_STATUS, *arguments)
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def memory() -> Row:
    """Compares the growth in memory with that of the rollout, each counted from a run with few copies."""
    least, usual, most = map(peak_megabytes, (FEW_COPIES, WORK["copies"], MANY_COPIES))
    growth = (most - least) / (usual - least) / ((MANY_COPIES - FEW_COPIES) / (WORK["copies"] - FEW_COPIES))
    figures = f"{least:,.0f}, {usual:,.0f} and {most:,.0f}"
    return Row("MB with 64, 2,048 and 20,480 pendulums", figures, "The rollout's growth", at_most(growth, 1))


def run(budget: Budget) -> list[Row]:
    return [*speeds(WORK, budget), *speeds(LOCOMOTION, budget), memory()]
