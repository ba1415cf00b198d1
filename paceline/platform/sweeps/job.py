"""One job of a sweep, which has a folder of its own so that a restarted sweep goes on where it was."""

import hashlib
import os
import re
import sys
import time
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from paceline.core.errors import RunError, Stopped, UsageError
from paceline.core.settings import LIMITS, OPERATIONAL
from paceline.platform.config.composition import (
    plain_values,
)
from paceline.platform.config.secrets import hide_secrets
from paceline.platform.planning.plan import Plan
from paceline.platform.planning.resolve import make_plan
from paceline.platform.planning.stored_settings import changed_settings, inherit_settings
from paceline.platform.runtimes.ray.home import restore_home
from paceline.platform.storage.checkpoints import Checkpoints
from paceline.platform.storage.folder import RunFolder, open_for_writing
from paceline.platform.sweeps.job_locks import JobLocks
from paceline.platform.training.run import check_machine, train_in

MAX_NAME = 120


def override_key(override: str) -> str:
    """Returns the key of a Hydra override, such as `algo.lr` for `+algo.lr=0.1`."""
    return override.lstrip("+~").partition("=")[0]


@dataclass(frozen=True)
class Job:
    """The work that Hydra's launcher runs for each combination of values, in this process or another."""

    location: str
    fixed_keys: frozenset[str]
    scratch: Path
    """The folder in which jobs record their failures.

    A raised failure would end an Optuna sweep, and Hydra would print the command line.
    """

    def run(self, config: DictConfig) -> float | None:
        """Trains one job, and returns its evaluation return for Optuna, or None if it did not finish."""
        restore_home()
        # These variables would merge all the jobs into one wandb run.
        for variable in ("WANDB_RUN_ID", "WANDB_NAME"):
            os.environ.pop(variable, None)
        name = self._name(list(HydraConfig.get().overrides.task))
        try:
            return self._train(make_plan(plain_values(config)), name)["eval_return"]
        except Stopped:
            if not JobLocks(self.scratch).called_off:
                raise
            return None
        except Exception as error:
            known = isinstance(error, UsageError | RunError)
            print(f"[{name}] {error if known else traceback.format_exc()}", file=sys.stderr)
            (self.scratch / f"{name}.{'refused' if isinstance(error, UsageError) else 'failed'}").touch()
            return None

    def raise_failures(self) -> None:
        failed, refused = (
            sorted(path.stem for path in self.scratch.glob(f"*.{how}")) for how in ("failed", "refused")
        )
        if failed or refused:
            raise (RunError if failed else UsageError)(
                f"These jobs failed, as shown above: {'; '.join(failed + refused)}. "
                "Run the sweep again to redo them."
            )

    def _train(self, plan: Plan, name: str) -> dict[str, Any]:
        config = plan.config
        config.run.dir = f"{self.location}/{name}"
        config.wandb.group = config.wandb.group or self.location.rpartition("/")[2]
        check_machine(plan)
        # Optuna may propose the same values twice at once. The second job then waits, and finds them done.
        with JobLocks(self.scratch).take(name), open_for_writing(config.run.dir, resume=True) as folder:
            if _is_done(folder, plan):
                print(f"[{name}] Finished earlier; skipped.")
                return folder.summary()
            return train_in(folder, plan, time.monotonic(), f"[{name}] ")

    def _name(self, overrides: list[str]) -> str:
        """Names a job after the overrides that vary, not its number, so that a sweep can be extended."""
        varied = sorted(
            o.lstrip("+") for o in overrides if override_key(o) not in {*self.fixed_keys, "paceline_mode"}
        )
        exact = ",".join(varied) or "job"
        safe = re.sub(
            r"[^A-Za-z0-9_.,=+-]+",
            "_",
            ",".join(hide_secrets(item, override_key(item)) for item in varied) or "job",
        )
        if safe == exact and len(safe) <= MAX_NAME:
            return safe
        return f"{safe[:MAX_NAME]}-{hashlib.sha256(exact.encode()).hexdigest()[:8]}"


def _is_done(folder: RunFolder, plan: Plan) -> bool:
    saved = Checkpoints(folder.path, lambda _: None).latest()
    if saved:
        inherit_settings(saved, plan)
    changes = changed_settings(saved, plan) if saved else {}
    differing = [key for key in changes if not key.startswith(OPERATIONAL)]
    if differing and not plan.config.run.resume:
        raise UsageError(
            f"{hide_secrets(folder.location)} holds a run with another {differing[0]}. "
            "Choose another run.dir, or add run.resume=true to go on with the new value."
        )
    limits_changed = changes.keys() & LIMITS
    return folder.summary().get("status") == "finished" and not differing and not limits_changed
