"""Names the settings that the user changed, and that no code which this run can reach will read.

The source says which those are. So read a setting under its group's name, as in `self.replay.ratio`, or an
algorithm's from `config`, and only in the branch that needs it.
"""

import re
import sys
from dataclasses import asdict, fields
from functools import cache
from pathlib import Path

from paceline.core.algorithm import Algorithm
from paceline.core.settings import AUTO
from paceline.platform.config.schema import Config
from paceline.platform.data_paths.base import DataPath
from paceline.platform.planning.plan import Plan
from paceline.platform.planning.reachable import Module, Program
from paceline.platform.planning.user_modules import imported_from

PACKAGE = Path(__file__).parents[2]
PAIRINGS = "platform/planning/pairings.py"
"""This file only checks settings, which gives them no effect."""
READ_BY_NAME = ("algo", "actors", "replay", "data", "learner", "runtime")
"""The groups that keep their names in the code. For any other, every attribute of a key's name counts."""
OTHER_NAMES = {"algo": ("config",), "learner": ("settings",)}
_READS_ANYTHING = re.compile(r"\b(asdict|astuple|vars|fields|getattr|attrgetter|__dict__|replace)\b")
_READ_NO_SETTINGS = {*sys.stdlib_module_names, "paceline", "torch", "numpy", "gymnasium"}


def name_unread_settings(plan: Plan, in_sweep: bool = False) -> list[str]:
    """Returns the sentence that names them, if there are any."""
    if not (keys := unread_settings(plan, changed_keys(plan), in_sweep)):
        return []
    have, them = ("have", "them") if keys[1:] else ("has", "it")
    return [f"{', '.join(keys)} {have} no effect, as no part of this run reads {them}."]


def changed_keys(plan: Plan) -> list[str]:
    """Returns the given keys that lack their usual value, since a run's own config file gives every key."""
    fixed, present = asdict(Config(algo=type(plan.config.algo)())), asdict(plan.config)
    return [
        key
        for group in fields(Config)
        if isinstance(present[group.name], dict)
        for name, value in present[group.name].items()
        if plan.usual.get(key := f"{group.name}.{name}", fixed[group.name][name]) not in (value, AUTO)
        and (key in plan.given or isinstance(value, dict))
        and name != "name"
    ]


def unread_settings(plan: Plan, keys: list[str], in_sweep: bool = False) -> list[str]:
    config, path, own = plan.config, plan.data_path, _own_sources(plan.config.algo)
    known: dict[str, object] = {"algo": config.algo, "config": config.algo}
    known |= {} if plan.task.members else {"task": plan.task}
    in_platform = known | {"config": config, "plan": plan, "path": path}
    modules = [Module(text, known, is_own=True) for text in own or ()] + [
        Module(text, in_platform if name.startswith("platform/") else known)
        for name, text in _package_sources()
        if name != PAIRINGS and (in_sweep or not name.startswith("platform/sweeps/"))
    ]
    instances: dict[str, object] = dict.fromkeys(_subclass_names(Algorithm) + _subclass_names(DataPath))
    instances |= {kind.__name__: one for one in (config.algo, path) for kind in type(one).__mro__}
    program = Program(modules, instances)

    def is_read(group: str, name: str) -> bool:
        if (group == "algo" and own is None) or program.reads(name, (group, *OTHER_NAMES.get(group, ()))):
            return True
        return group not in READ_BY_NAME and program.reads(name)

    return [key for key in keys if key in _read_in_vain(config) or not is_read(*key.split("."))]


def _read_in_vain(config: Config) -> list[str]:
    """Returns the keys that are read for an event that never comes, or for an array that is only stored."""
    keys = [] if config.actors.count else ["run.steps", "env.training_wrappers"]
    keys += ["actors.count", "actors.cpus"] if config.actors.colocate else []
    keys += [] if config.eval.every else ["eval.best_by"]
    has_mean_values = config.algo.name == "rainbow" and not vars(config.algo)["categorical"]
    return keys + (["algo.atoms"] if has_mean_values else [])


@cache
def _package_sources() -> list[tuple[str, str]]:
    """Returns each top-level definition with its file's name. Parsing whole files would slow the start."""
    texts = {file.relative_to(PACKAGE).as_posix(): file.read_text("utf-8") for file in PACKAGE.rglob("*.py")}
    return [(name, part) for name in sorted(texts) for part in texts[name].split("\n\n\n")]


def _subclass_names(base: type) -> list[str]:
    kinds: list[type] = type.__subclasses__(base)
    own = [kind for kind in kinds if kind.__module__.startswith("paceline.")]
    return [name for kind in own for name in (kind.__name__, *_subclass_names(kind))]


def _own_sources(algo: Algorithm) -> list[str] | None:
    """Returns the code of a user's algorithm, or None if it may read settings in ways that cannot be seen."""
    files, libraries = imported_from(kind.__module__ for kind in type(algo).__mro__)
    try:
        texts = [file.read_text("utf-8") for file in files]
    except UnicodeError:
        return None
    return None if libraries - _READ_NO_SETTINGS or any(map(_READS_ANYTHING.search, texts)) else texts
