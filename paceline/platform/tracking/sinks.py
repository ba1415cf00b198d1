"""The services that get a copy of a run's metrics."""

import importlib.util
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from paceline.core.errors import UsageError
from paceline.platform.config.extras import require_extra
from paceline.platform.config.schema import WandbConfig
from paceline.platform.tracking import wandb_relay
from paceline.platform.tracking.sink import Sink
from paceline.platform.tracking.wandb_process import WandbProcess, has_key

if TYPE_CHECKING:
    from tensorboardX import SummaryWriter
    from wandb import Run


def check_sinks(wandb: WandbConfig, tensorboard: bool) -> None:
    """Refuses the tracking settings that cannot work."""
    if wandb.mode not in ("auto", "disabled") and not _has_wandb():
        raise UsageError(
            f"wandb.mode={wandb.mode} needs wandb, which is not installed. Run: pip install wandb"
        )
    if wandb.mode == "online" and not _callers_run() and not has_key():
        raise UsageError(
            "wandb.mode=online needs a key. Run `wandb login`, set WANDB_API_KEY, or use offline."
        )
    if tensorboard:
        require_extra("tensorboard", "tensorboardX", "run.tensorboard")


def open_sinks(
    wandb: WandbConfig,
    tensorboard: bool,
    settings: dict[str, Any],
    folder: Path,
    name: str,
    run_id: str,
    logged_bytes: int,
) -> list[Sink]:
    """Returns the sinks that the settings ask for.

    wandb shows `settings` as the run's config. Earlier commands wrote `logged_bytes` of metrics.jsonl.
    """
    sinks: list[Sink] = [TensorBoard(folder / "tensorboard")] if tensorboard else []
    if wandb.mode == "disabled":
        return sinks
    if run := _callers_run():
        sinks.append(CallersWandbRun(run, settings))
    # Skipping a disabled wandb saves a process.
    elif wandb.mode != "auto" or (os.environ.get("WANDB_MODE") != "disabled" and _has_wandb()):
        chosen = {"project": wandb.project, "entity": wandb.entity, "group": wandb.group}
        job = {"mode": wandb.mode, "chosen": chosen, "id": run_id, "name": name, "config": settings}
        sinks.append(WandbProcess(folder, job | {"logged_bytes": logged_bytes}))
    return sinks


def _has_wandb() -> bool:
    return importlib.util.find_spec("wandb") is not None


def _callers_run() -> "Run | None":
    """Returns the wandb run that the calling program has open, without importing wandb."""
    return getattr(sys.modules.get("wandb"), "run", None)


class CallersWandbRun(Sink):
    """Logs to a run that the calling program began with `wandb.init`, and leaves it open."""

    def __init__(self, run: "Run", settings: dict[str, Any]) -> None:
        self._run, self._step = run, wandb_relay.step_metric(settings)
        self._defined = {self._step}
        run.config.setdefaults(settings)

    def log(self, row: dict[str, float]) -> None:
        for name in row.keys() - self._defined:  # A wildcard would move the caller's own charts too.
            self._run.define_metric(name, step_metric=self._step)
        self._defined |= row.keys()
        self._run.log(dict(row))

    def add_video(self, path: Path, env_steps: int) -> None:
        wandb_relay.log_video(self._run, str(path), env_steps)

    def finish(self, failed: bool, score: dict[str, Any], policy: Path | None) -> None:
        wandb_relay.log_outcome(self._run, score, policy)


class TensorBoard(Sink):
    """Writes event files, with environment steps as TensorBoard's step."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._writer: SummaryWriter | None = None

    def log(self, row: dict[str, float]) -> None:
        from tensorboardX import SummaryWriter

        step = int(row["env_steps"] or row.get("updates", 0))
        # `purge_step` makes TensorBoard drop the points of any training that a kill undid.
        self._writer = self._writer or SummaryWriter(str(self._folder), purge_step=step + 1, flush_secs=10)
        for name in row.keys() - {"env_steps", "time"}:
            self._writer.add_scalar(name, row[name], step, row["time"])

    def finish(self, failed: bool, score: dict[str, Any], policy: Path | None) -> None:
        if self._writer:
            self._writer.close()
