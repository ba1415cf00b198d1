"""Launches the sweep of `paceline train -m`, after checking its values."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import fsspec
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep, Quote, QuotedString
from omegaconf import DictConfig, OmegaConf

from paceline.platform.config.composition import (
    CommandLine,
    compose,
    hydra_errors_as_usage,
    plain_values,
    run_hydra,
)
from paceline.platform.config.secrets import hide_secrets
from paceline.platform.planning.fingerprint import code_fingerprint
from paceline.platform.planning.pairings import check_pairings
from paceline.platform.planning.plan import Plan
from paceline.platform.planning.resolve import resolve
from paceline.platform.runtimes.ray.cluster import ray_session
from paceline.platform.storage.folder import locate
from paceline.platform.sweeps.job import Job, override_key
from paceline.platform.sweeps.job_locks import JobLocks
from paceline.platform.sweeps.objective import Objective, natural_direction

MAX_VALUES_CHECKED = 12
MODE = "paceline_mode=sweep"


def sweep(command: CommandLine) -> None:
    choices = _choices(command.overrides)
    configs = (compose(command, overrides) for overrides in _each_value_once(choices))
    first = next(configs)
    plan = resolve(plain_values(first))
    # A typo in the last value should not wait for the first job.
    plans = [plan, *(resolve(plain_values(config)) for config in configs)]
    plugins = first.hydra.runtime.choices
    for each in plans if plugins["hydra/launcher"] != "basic" else ():
        check_pairings(each, "parallel jobs")
    settings: dict[str, object] = {}
    objective, study = None, list[str]()
    if plugins["hydra/sweeper"] == "optuna":
        # With a fixed seed, a sweep started again proposes the same trials and finds them finished.
        sampler = {"seed": 0} if "seed" in first.hydra.sweeper.sampler else {}
        direction = natural_direction(plan.config.eval.best_by)
        settings["sweeper"] = {"direction": direction, "max_failure_rate": 1.0, "sampler": sampler}
        _store(settings)
        sweeper = compose(command, [MODE, *next(_each_value_once(choices))]).hydra.sweeper
        objective, study = _objective(sweeper, plans)
    location = locate(plan.config.run.dir, "sweep")
    print(f"Sweeping in {hide_secrets(location)}")

    with ExitStack() as stack:
        # Hydra writes the whole command line to its folder, secrets included, so that is a temporary one.
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="paceline-")))
        fixed_keys = frozenset(override_key(values[0]) for values in choices if len(values) == 1)
        job = Job(location, fixed_keys, scratch, objective)
        settings["sweep"] = {"dir": str(scratch), "subdir": "."}
        if plugins["hydra/launcher"] == "ray":
            stack.enter_context(ray_session(*plans, jobs=plan.config.runtime.jobs))
            stack.enter_context(JobLocks(scratch).passing_on_signals())
            settings["launcher"] = {"ray": {"remote": _job_reservation(plan.config.runtime.jobs)}}
        _store(settings)
        try:
            run_hydra([*command.for_hydra(MODE), *study], job.run)
        except (ValueError, RuntimeError):  # Optuna raises these if all trials, or a grid's last, failed.
            job.raise_failures()
            raise
        if objective and (results := scratch / "optimization_results.yaml").exists():
            objective.check_best(best := OmegaConf.load(results).best_value)
            text = f"# {objective.describe(best)}\n{results.read_text()}"
            with fsspec.open(f"{location}/{results.name}", "w", expand=False) as copy:
                copy.write(text)
            print(text, end="")
        job.raise_failures()


def _store(settings: dict[str, object]) -> None:
    """Gives Hydra its settings for a sweep. The user's own override them."""
    ConfigStore.instance().store("sweep", {"hydra": settings}, group="paceline_mode", package="_global_")


def _objective(sweeper: DictConfig, plans: list[Plan]) -> tuple[Objective, list[str]]:
    """Returns what Optuna is to seek, and any override that keeps it from a study of unlike trials."""
    direction = str(getattr(sweeper.direction, "name", sweeper.direction))
    objective = Objective(plans[0].config.eval.best_by, direction, plans[0].config.algo.limits)
    for plan in plans:
        objective.check(plan)
    if not (sweeper.storage and sweeper.study_name):
        return objective, []
    code = "+".join(sorted({code_fingerprint(plan) or "none" for plan in plans}))
    name = objective.study_name(sweeper.storage, sweeper.study_name, code)
    if name != sweeper.study_name:
        print(f"The study {sweeper.study_name} has trials of other code or another measure. Using {name}")
    return objective, [f"hydra.sweeper.study_name={QuotedString(name, Quote.single).with_quotes()}"]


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
