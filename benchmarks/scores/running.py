"""Trains one cell of the table on one core, and keeps its evaluations with the CPU time that they took."""

import contextlib
import io
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import paceline
from benchmarks.runs import rows, summary
from benchmarks.scores.tasks import TASKS

ONE_CORE = {"runtime": "inline", "learner.threads": 1, "wandb.mode": "disabled", "run.resume": True}
EVALUATIONS = 12


class Run(NamedTuple):
    """One seed of an algorithm on a task."""

    root: Path
    task: str
    algorithm: str
    seed: int
    steps: int

    @property
    def folder(self) -> Path:
        return self.root / self.task / self.algorithm / f"seed={self.seed}"

    @property
    def is_done(self) -> bool:
        ended = summary(self.folder) if (self.folder / "summary.json").exists() else {}
        return ended.get("status") == "finished" and ended["env_steps"] >= self.steps

    def curve(self) -> list[dict[str, float]]:
        """Returns the evaluations by step. A resumed run's replace those that a kill has undone."""
        points: list[dict[str, float]] = []
        for point in rows(self.folder, "curve"):
            points = [*(earlier for earlier in points if earlier["steps"] < point["steps"]), point]
        return points


def train(run: Run) -> None:
    """Seconds count from the first row of metrics, so they leave out the start of the process."""
    earlier, origin = run.curve(), None

    def note(row: dict[str, Any]) -> None:
        nonlocal origin
        now = sum(os.times()[:4])  # This includes the compiler's process.
        origin = origin or now - (earlier[-1]["seconds"] if earlier else 0)
        if "eval/return" in row:
            point = {"steps": row["env_steps"], "seconds": now - origin, "return": row["eval/return"]}
            with (run.folder / "curve.jsonl").open("a") as file:
                file.write(json.dumps(point) + "\n")

    own = {"algo": run.algorithm, "seed": run.seed, "run.dir": run.folder, "run.steps": run.steps}
    own["eval.every"] = max(1, run.steps // EVALUATIONS)
    with contextlib.redirect_stdout(io.StringIO()):
        paceline.train(None, ONE_CORE | TASKS[run.task].settings | own, callbacks=[note])
