"""Our side of a comparison: `paceline train` in steady state, and the table row against a peer."""

import io
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from itertools import dropwhile, pairwise
from pathlib import Path

from benchmarks import runs
from benchmarks.measurement import BenchmarkError, Result, median, median_ratio
from benchmarks.report import Row, speed_up, spread
from paceline.platform.planning.plan import Plan
from paceline.platform.training import run
from tests.support.plans import ENDLESS, plan_for

RATIO_TOLERANCE = 0.05
COMPILED = "learner.compile=true"
"""A long run compiles by itself. With this, it does so at once, and only what follows is timed."""


def is_compiled(row: dict[str, float]) -> bool:
    return bool(row.get("learner/compiled"))


def train(overrides: Sequence[str], seconds: float, device: str = "cpu", settle: float = 1) -> Result:
    """Samples trained and steps taken a second, once every actor runs. Nothing is evaluated."""
    plan = plan_for(*overrides)
    settings = [*overrides, *ENDLESS, f"learner.device={device}"]
    rows = _watch(
        [word for word in settings if word != "wandb.mode=disabled"],
        seconds,
        plan.data_path.actor_workers + plan.data_path.collectors,
        settle,
    )
    return _rates(rows, plan)


def train_here(overrides: Sequence[str], seconds: float, device: str) -> Result:
    """Measures an inline run in this process, which spares importing torch each time."""
    rows: list[dict[str, float]] = []

    def has_enough(row: dict[str, float]) -> bool:
        if row["updates"] > (rows[-1]["updates"] if rows else 0):
            rows.append(row)
        return len(rows) > 1 and rows[-1]["time"] - rows[0]["time"] >= seconds

    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
        fixed = (
            "runtime=inline",
            "checkpoint.replay=false",
            f"learner.device={device}",
            f"run.dir={folder}/run",
        )
        plan = plan_for(*overrides, *ENDLESS, *fixed, f"run.seconds={seconds + 30}")
        run.train(plan, time.monotonic(), [has_enough])
    if len(rows) < 2:
        raise BenchmarkError(f"Too few updates were made to measure: {' '.join(overrides)}")
    return _rates(rows, plan)


def _rates(rows: list[dict[str, float]], plan: Plan) -> Result:
    # Steps may arrive many seconds apart, so the time runs from one arrival to another.
    arrivals = [row for earlier, row in pairwise(rows) if row["env_steps"] > earlier["env_steps"]]
    first, *_, last = arrivals if len(arrivals) > 1 else rows
    elapsed, updates, steps = (last[key] - first[key] for key in ("time", "updates", "env_steps"))
    samples = updates * plan.config.algo.batch_size
    busy = 1 - statistics.fmean(row["learner/wait_share"] for row in rows[1:])
    return {
        "rate": samples / elapsed,
        "steps": steps / elapsed,
        "ratio": samples / max(1, steps),
        "busy": busy,
    }


def _watch(overrides: list[str], seconds: float, actors: int, settle: float) -> list[dict[str, float]]:
    """Rows of metrics.jsonl that span `seconds`. The run is stopped then, however long it took to start."""
    with tempfile.TemporaryDirectory() as folder, Path(folder, "output").open("w") as output:
        arguments = "train", *overrides, f"run.dir={folder}/run", f"run.seconds={seconds + 600}"
        with runs.start(*arguments, stdout=output, stderr=output) as process:
            try:
                while process.poll() is None:
                    rows = runs.rows(Path(folder, "run"))
                    rows = [row for row in rows if row["updates"] and row["actors/running"] == actors]
                    rows = list(dropwhile(lambda row: COMPILED in overrides and not is_compiled(row), rows))
                    rows = [row for row in rows if row["time"] >= rows[0]["time"] + settle]
                    if rows and rows[-1]["time"] - rows[0]["time"] >= seconds:
                        return rows
                    time.sleep(0.5)
            finally:
                process.terminate()
        raise BenchmarkError(f"paceline train ended early:\n{Path(output.name).read_text()[-3000:]}")


def side(overrides: Sequence[str], seconds: float, settle: float = 1) -> Callable[[], Result]:
    """For `alternate`."""
    plan = plan_for(*overrides)
    learner = plan.config.algo.make_learner(plan.task, 0, "cpu")
    parameters = sum(parameter.numel() for parameter in learner.parameters() if parameter.requires_grad)
    return lambda: {**train(overrides, seconds, settle=settle), "parameters": parameters}


def compare(
    work: str,
    ours: list[Result],
    peer: str,
    theirs: list[Result],
    target: float | None,
    fewer_parameters: int = 0,
) -> Row:
    """Refuses a comparison of unequal work."""
    if ours[0]["parameters"] != theirs[0]["parameters"] + fewer_parameters:
        raise BenchmarkError(f"The networks differ: Paceline {ours[0]}, {peer} {theirs[0]}.")
    equal = abs(median(ours, "ratio") / median(theirs, "ratio") - 1) <= RATIO_TOLERANCE
    factor = speed_up(median_ratio(ours, theirs, "rate"), target)
    return Row(
        f"{work}, samples/s",
        spread(ours, "rate"),
        f"{peer}: {spread(theirs, 'rate')}",
        factor if equal else f"{factor}, but the replay ratios differ by over 5%: raise --seconds",
    )
