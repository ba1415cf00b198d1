"""Launches the sweep of `paceline train -m`, after checking its values."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep

from paceline.core.errors import UsageError
from paceline.platform.config.composition import (
    CommandLine,
    compose,
    hydra_errors_as_usage,
    plain_values,
    run_hydra,
)
from paceline.platform.config.secrets import hide_secrets
from paceline.platform.planning.resolve import make_plan
from paceline.platform.runtimes.ray.cluster import ray_session
from paceline.platform.storage.folder import copy_into, locate
from paceline.platform.sweeps.job import Job, override_key
from paceline.platform.sweeps.job_locks import JobLocks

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
        job = Job(
            location, frozenset(override_key(values[0]) for values in choices if len(values) == 1), scratch
        )
        settings: dict[str, object] = {"sweep": {"dir": str(scratch), "subdir": "."}}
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
        except ValueError:  # Optuna raises this when no trial has succeeded.
            job.raise_failures()
            raise
        if (results := scratch / "optimization_results.yaml").exists():
            copy_into(location, results)
            print(results.read_text(), end="")
        job.raise_failures()


def _choices(overrides: list[str]) -> list[list[str]]:
    """Returns the single-valued overrides that each override stands for. An interval gives its two ends."""
    choices = []
    with hydra_errors_as_usage():
        for text, override in zip(
            overrides, OverridesParser.create().parse_overrides(overrides), strict=True
        ):
            sweep_value = override.value()
            if isinstance(sweep_value, IntervalSweep):
                whole = "int(" in text
                values: list[object] = [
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


def _job_reservation(jobs: int) -> dict[str, object]:
    """Returns Ray options with which a job's driver takes no CPU and stays on this node, where run.dir is.

    Ray gives each node one unit of a resource that is named after it. Reserving a share of that resource also
    bounds how many jobs run at once.
    """
    import ray

    node = f"node:{ray.util.get_node_ip_address()}"
    return {"num_cpus": 0, "resources": {node: max(1, 9_900 // jobs) / 10_000}}
