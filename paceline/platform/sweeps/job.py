"""One job of a sweep, which has a folder of its own so that a restarted sweep goes on where it was."""

import hashlib
import os
import re
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from paceline.core.errors import RunError, Stopped, UsageError
from paceline.core.reports import Notice, format_return
from paceline.core.settings import LIMITS, OPERATIONAL
from paceline.platform.config.composition import plain_values
from paceline.platform.config.secrets import hide_secrets
from paceline.platform.planning.fingerprint import code_fingerprint
from paceline.platform.planning.plan import Plan
from paceline.platform.planning.resolve import resolve
from paceline.platform.planning.stored_settings import Stored, changed_settings
from paceline.platform.runtimes.ray.home import restore_home
from paceline.platform.storage.bundles import Bundle
from paceline.platform.storage.checkpoints import Checkpoints
from paceline.platform.storage.folder import RunFolder, open_for_writing
from paceline.platform.storage.migrations import lacks_measure
from paceline.platform.sweeps.job_locks import JobLocks
from paceline.platform.sweeps.objective import Objective
from paceline.platform.sweeps.other_code import exchange
from paceline.platform.training.failed_start import describe_error, recording_failure
from paceline.platform.training.machine_check import check_machine
from paceline.platform.training.opening import open_session
from paceline.platform.training.run import open_run
from paceline.platform.training.session import Session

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
    objective: Objective | None = None
    """What Optuna seeks, if it chooses the jobs."""

    def run(self, config: DictConfig) -> float | None:
        """Trains one job, and returns its value for Optuna, or None if it has none."""
        restore_home()
        # These variables would merge all the jobs into one wandb run.
        for variable in ("WANDB_RUN_ID", "WANDB_NAME"):
            os.environ.pop(variable, None)
        name = self._name(list(HydraConfig.get().overrides.task))
        try:
            summary = self._train(self._plan(config, name), name)
        except Stopped:
            if not JobLocks(self.scratch).called_off:
                raise
            return None
        except Exception as error:
            print(f"[{name}] {describe_error(error)}", file=sys.stderr)
            (self.scratch / f"{name}.{'refused' if isinstance(error, UsageError) else 'failed'}").touch()
            return None
        return self.objective.value(summary) if self.objective else None

    def raise_failures(self) -> None:
        failed, refused = (
            sorted(path.stem for path in self.scratch.glob(f"*.{how}")) for how in ("failed", "refused")
        )
        if failed or refused:
            raise (RunError if failed else UsageError)(
                f"These jobs failed, as shown above: {'; '.join(failed + refused)}. "
                "Run the sweep again to redo them."
            )

    def _plan(self, config: DictConfig, name: str) -> Plan:
        with recording_failure(f"{self.location}/{name}", refusals_too=True):
            plan = resolve(plain_values(config))
            group = plan.config.wandb.group or self.location.rpartition("/")[2]
            plan = plan.with_settings({"run.dir": f"{self.location}/{name}", "wandb.group": group})
            if self.objective:
                self.objective.check(plan)
            check_machine(plan)
        return plan

    def _train(self, plan: Plan, name: str) -> dict[str, Any]:
        location, code = f"{self.location}/{name}", code_fingerprint(plan)
        # Optuna may propose the same values twice at once. The second job then waits, and finds them done.
        with JobLocks(self.scratch).take(name):
            with open_for_writing(location, resume=True) as folder:
                saved = _latest(folder)
                # With run.resume, a job goes on after the fault that stopped it was mended.
                goes_on = plan.config.run.resume and not _is_finished(folder)
                if saved is None or saved.manifest.get("code") == code or goes_on:
                    return self._train_in(folder, saved, plan, name)
            aside = exchange(location, saved.manifest.get("code"), code)
            print(f"[{name}] The earlier run had other code, and is kept as {aside}.")
            with open_for_writing(location, resume=True) as folder:
                return self._train_in(folder, _latest(folder), plan, name)

    def _train_in(self, folder: RunFolder, saved: Bundle | None, plan: Plan, name: str) -> dict[str, Any]:
        summary = folder.summary()
        lacks_score = self.objective and lacks_measure(summary)
        if saved and _is_unchanged(folder, saved, plan) and _is_finished(folder) and not lacks_score:
            print(f"[{name}] Finished earlier; skipped.")
            return summary
        with open_session(folder, plan, time.monotonic(), prefix=f"[{name}] ") as session:
            _train_and_tell(session)
        return folder.summary()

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


def _train_and_tell(session: Session) -> None:
    """Tells of each new best policy, so that a sweep's jobs can be compared while they train."""
    with open_run(session) as run:
        told = session.best
        while run.advance(seconds=0):
            if (best := session.best) and best is not told:
                told, result = best, format_return(best["eval_return"])
                session.tracker.notice(Notice(f"Best so far: step {best['step']:,}, with return {result}."))
        run.finish()


def _latest(folder: RunFolder) -> Bundle | None:
    return Checkpoints(folder.path, lambda _: None).latest()


def _is_finished(folder: RunFolder) -> bool:
    return folder.summary().get("status") == "finished"


def _is_unchanged(folder: RunFolder, saved: Bundle, plan: Plan) -> bool:
    """Whether the job has the settings and the limits of its earlier run. Other settings need run.resume."""
    plan = resolve(plan.values, Stored.resuming(saved))
    given = plan.given | set(saved.manifest["given"])  # Paceline may choose automatic values differently.
    changes = {key: change for key, change in changed_settings(saved, plan).items() if key in given}
    differing = [key for key in changes if not key.startswith(OPERATIONAL)]
    if differing and not plan.config.run.resume:
        raise UsageError(
            f"{hide_secrets(folder.location)} holds a run with another {differing[0]}. "
            "Choose another run.dir, or add run.resume=true to go on with the new value."
        )
    return not differing and changes.keys().isdisjoint(LIMITS)
