"""`paceline train -m`: each job in its own folder, so that a sweep started again goes on where it was."""

import hashlib
import os
import re
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep
from omegaconf import DictConfig

from paceline.core.errors import RunError, Stopped, UsageError
from paceline.core.settings import LIMITS, OPERATIONAL
from paceline.core.task import REVISION
from paceline.platform.config.composition import (
    CommandLine,
    compose,
    hydra_errors_as_usage,
    plain_values,
    run_hydra,
)
from paceline.platform.config.secrets import hide_secrets
from paceline.platform.planning.plan import Plan
from paceline.platform.planning.resolve import make_plan
from paceline.platform.planning.stored_settings import changed_settings, inherit_rules
from paceline.platform.runtimes.ray.cluster import ray_session, restore_home
from paceline.platform.storage.checkpoints import Checkpoints
from paceline.platform.storage.folder import RunFolder, copy_into, locate, open_for_writing
from paceline.platform.sweeps.job_locks import JobLocks
from paceline.platform.training.run import check_machine, train_in

MAX_NAME = 120
MAX_VALUES_CHECKED = 12


def sweep(command: CommandLine) -> None:
    choices = _choices(command.overrides)
    configs = (compose(command, overrides) for overrides in _each_value_once(choices))
    first = next(configs)
    plan = make_plan(plain_values(first))
    # A typo in the last value should not wait for the first job.
    plans = [plan, *(make_plan(plain_values(config)) for config in configs)]
    plugins = first.hydra.runtime.choices
    optimising = plugins["hydra/sweeper"] == "optuna"
    if optimising and plan.config.eval.every is None:
        raise UsageError("Optuna maximises the evaluation return, so it needs evaluations. Set eval.every.")
    location = locate(plan.config.run.dir, "sweep")
    print(f"Sweeping in {hide_secrets(location)}")

    with ExitStack() as stack:
        # Hydra writes the whole command line to its folder, secrets included, so that is a temporary one.
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="paceline-")))
        job = Job(location, frozenset(_key(values[0]) for values in choices if len(values) == 1), scratch)
        settings: dict[str, Any] = {"sweep": {"dir": str(scratch), "subdir": "."}}
        if optimising:
            # With a fixed seed, a sweep started again proposes the same trials and finds them finished.
            settings["sweeper"] = {"direction": "maximize", "max_failure_rate": 1.0, "sampler": {"seed": 0}}
        if plugins["hydra/launcher"] == "ray":
            stack.enter_context(ray_session(*plans, jobs=plan.config.runtime.jobs))
            stack.enter_context(JobLocks(scratch).passing_on_signals())
            settings["launcher"] = {"ray": {"remote": _job_reservation(plan.config.runtime.jobs)}}
        ConfigStore.instance().store("sweep", {"hydra": settings}, group="paceline_mode", package="_global_")
        try:
            run_hydra(command.for_hydra("paceline_mode=sweep"), job.run)
        except ValueError:  # Optuna's, when no trial has succeeded
            job.raise_failures()
            raise
        if (results := scratch / "optimization_results.yaml").exists():
            copy_into(location, results)
            print(results.read_text(), end="")
        job.raise_failures()


def _key(override: str) -> str:
    return override.lstrip("+~").partition("=")[0]


def _choices(overrides: list[str]) -> list[list[str]]:
    """For each override, the plain ones that it stands for. An interval gives its two ends."""
    choices = []
    with hydra_errors_as_usage():
        for text, override in zip(
            overrides, OverridesParser.create().parse_overrides(overrides), strict=True
        ):
            sweep_value = override.value()
            if isinstance(sweep_value, IntervalSweep):
                whole = "int(" in text
                values: Any = [
                    int(end or 0) if whole else end for end in (sweep_value.start, sweep_value.end)
                ]
            elif override.is_sweep_override():
                values = list(override.sweep_string_iterator())
            else:
                choices.append([text])
                continue
            choices.append([f"{text.partition('=')[0]}={value}" for value in values])
    return choices


def _each_value_once(choices: list[list[str]]) -> Iterator[list[str]]:
    firsts = [values[0] for values in choices]
    yield firsts
    for i, values in enumerate(choices):
        for value in values[1:MAX_VALUES_CHECKED]:
            yield [*firsts[:i], value, *firsts[i + 1 :]]


def _job_reservation(jobs: int) -> dict[str, Any]:
    """A job's driver takes no CPU from the actors, and stays on this node, where run.dir is.

    Ray gives each node one unit of a resource named after it, so a share of that also bounds how many run.
    """
    import ray

    node = f"node:{ray.util.get_node_ip_address()}"
    return {"num_cpus": 0, "resources": {node: max(1, 9_900 // jobs) / 10_000}}


@dataclass(frozen=True)
class Job:
    """The task that Hydra's launcher calls, in this process or in another."""

    location: str
    fixed_keys: frozenset[str]
    scratch: Path
    """Where failures are noted. Raised, they would end an Optuna sweep and print the command line."""

    def run(self, config: DictConfig) -> float | None:
        """The evaluation return, for Optuna."""
        restore_home()
        for variable in ("WANDB_RUN_ID", "WANDB_NAME"):  # They would make one wandb run of all the jobs.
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
        """From what varies, not from the job's number, so that a sweep can be extended."""
        varied = sorted(
            o.lstrip("+") for o in overrides if _key(o) not in {*self.fixed_keys, "paceline_mode"}
        )
        exact = ",".join(varied) or "job"
        safe = re.sub(
            r"[^A-Za-z0-9_.,=+-]+", "_", ",".join(hide_secrets(item, _key(item)) for item in varied) or "job"
        )
        if safe == exact and len(safe) <= MAX_NAME:
            return safe
        return f"{safe[:MAX_NAME]}-{hashlib.sha256(exact.encode()).hexdigest()[:8]}"


def _is_done(folder: RunFolder, plan: Plan) -> bool:
    saved = Checkpoints(folder.path, lambda _: None).latest()
    if saved:
        inherit_rules(saved, plan)
    changes = changed_settings(saved, plan) if saved else {}
    if plan.task.revision < REVISION:  # Its release chose some automatic values differently.
        changes = {key: change for key, change in changes.items() if key in plan.given}
    differing = [key for key in changes if not key.startswith(OPERATIONAL)]
    if differing and not plan.config.run.resume:
        raise UsageError(
            f"{hide_secrets(folder.location)} holds a run with another {differing[0]}. "
            "Choose another run.dir, or add run.resume=true to go on with the new value."
        )
    limits_changed = changes.keys() & LIMITS
    return folder.summary().get("status") == "finished" and not differing and not limits_changed
