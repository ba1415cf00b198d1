"""Samples trained per second by Rainbow on CartPole-v1, in steady state, against both of RLlib's stacks.

RLlib's old API stack has all six parts and exactly our network. Its new, default stack ignores `noisy`,
and its value stream has one output in place of one for each atom, so its network is the smaller.
"""

import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks import runs
from benchmarks.measurement import (
    BenchmarkError,
    Budget,
    Result,
    alternate,
    median,
    median_ratio,
)
from benchmarks.peer import Peer, same_as_ours
from benchmarks.report import Row, speed_up, spread

RLLIB = Peer(
    "RLlib",
    ("ray[rllib]==2.61.*", same_as_ours("torch")),
    ("ray", "torch", "numpy", "gymnasium"),
)
PEERS = (RLLIB,)
WORK = {
    "env": "CartPole-v1",
    "hidden": [128, 128],
    "atoms": 51,
    "n_step": 3,
    "batch": 64,
    "ratio": 16,
    "capacity": 100_000,
    "warmup": 1_000,
}
# RLlib samples and trains in turn, so remote runners only add calls. Here 64 updates follow each rollout.
RLLIB_TUNING = {"runners": 0, "envs": 8, "rollout": 32, "threads": 1}
SETTLE_SECONDS = 2
PATIENCE_SECONDS = 120
RATIO_TOLERANCE = 0.05
TARGET = 5


def run(budget: Budget) -> list[Row]:
    ours, theirs = partial(_paceline, budget.seconds), partial(_rllib, budget.seconds)
    sides = {
        "RLlib, old stack, noisy": partial(theirs, "old", noisy=True),
        "Paceline, noisy": partial(ours, noisy=True),
        "Paceline": partial(ours, noisy=False),
        "RLlib, new stack": partial(theirs, "new", noisy=False),
    }
    old_noisy, ours_noisy, ours_plain, new_plain = alternate(sides, budget.pairs)
    missing_atoms = (WORK["hidden"][1] + 1) * (WORK["atoms"] - 1)
    return [
        _row("all six parts", ours_noisy, "old", old_noisy),
        _row("no noisy layers", ours_plain, "new", new_plain, missing_atoms),
    ]


def _row(parts: str, ours: list[Result], stack: str, theirs: list[Result], fewer_parameters: int = 0) -> Row:
    if ours[0]["parameters"] != theirs[0]["parameters"] + fewer_parameters:
        raise BenchmarkError(f"The networks differ: Paceline {ours[0]}, RLlib's {stack} stack {theirs[0]}.")
    strayed = any(abs(median(side, "ratio") / WORK["ratio"] - 1) > RATIO_TOLERANCE for side in (ours, theirs))
    return Row(
        f"Rainbow on CartPole, {parts}, samples/s",
        _cell(ours),
        f"RLlib, {stack} API stack: {_cell(theirs)}",
        "VOID: a ratio is off; raise --seconds"
        if strayed
        else speed_up(median_ratio(ours, theirs, "rate"), TARGET),
    )


def _cell(results: list[Result]) -> str:
    ratio, parameters = median(results, "ratio"), results[0]["parameters"]
    return f"{spread(results, 'rate')}; ratio {ratio:.1f}, {parameters:,} parameters"


def _rllib(seconds: float, stack: str, noisy: bool) -> Result:
    work, tuning = {**WORK, "noisy": noisy}, {**RLLIB_TUNING, "stack": stack}
    return RLLIB.run("rllib_rainbow.py", work=work, tuning=tuning, seconds=seconds)


def _paceline(seconds: float, noisy: bool) -> Result:
    """`paceline train` with its default actors, shards and groups. Neither side evaluates."""
    settings = {
        "algo": "rainbow",
        "env.id": WORK["env"],
        "algo.hidden": WORK["hidden"],
        "algo.atoms": WORK["atoms"],
        "algo.n_step": WORK["n_step"],
        "algo.batch_size": WORK["batch"],
        "algo.noisy": noisy,
        "replay.ratio": WORK["ratio"],
        "replay.capacity": WORK["capacity"],
        "replay.warmup": WORK["warmup"],
        "learner.device": "cpu",
        "eval.every": "null",
        "run.target_return": "null",
        "run.steps": "null",
        "run.seconds": seconds + PATIENCE_SECONDS,
        "wandb.mode": "disabled",
    }
    overrides = [f"{key}={value}" for key, value in settings.items()]
    rows = _train(overrides, seconds)
    elapsed, updates, steps = (rows[-1][key] - rows[0][key] for key in ("time", "updates", "env_steps"))
    samples = updates * WORK["batch"]
    return {"rate": samples / elapsed, "ratio": samples / steps, "parameters": _parameters(overrides)}


def _train(overrides: list[str], seconds: float) -> list[dict[str, float]]:
    """Rows of metrics.jsonl that span `seconds`. The run is stopped then, however long it took to start."""
    with tempfile.TemporaryDirectory() as folder, Path(folder, "output").open("w") as output:
        with runs.start(
            "train", *overrides, f"run.dir={folder}/run", stdout=output, stderr=output
        ) as process:
            try:
                while process.poll() is None:
                    rows = _steady_rows(Path(folder, "run"))
                    if rows and rows[-1]["time"] - rows[0]["time"] >= seconds:
                        return rows
                    time.sleep(0.5)
            finally:
                process.terminate()
        raise BenchmarkError(f"paceline train ended early:\n{Path(output.name).read_text()[-3000:]}")


def _steady_rows(folder: Path) -> list[dict[str, float]]:
    rows = [row for row in runs.rows(folder) if row["updates"]]
    return [row for row in rows if row["time"] >= rows[0]["time"] + SETTLE_SECONDS]


def _parameters(overrides: list[str]) -> int:
    from paceline.learners.rainbow.networks import QNetwork
    from paceline.platform.config.composition import compose, parse_command_line, plain_values
    from paceline.platform.config.resolve import make_plan

    command = parse_command_line(overrides)
    plan = make_plan(plain_values(compose(command, command.overrides)))
    return sum(parameter.numel() for parameter in QNetwork(plan.config.algo, plan.task).parameters())
