"""Makes workers import the code that the driver does.

Ray puts the working directory first on a worker's `sys.path`, and the `paceline` command has it last. A
folder named `paceline` there, or a file such as `gymnasium.py`, would take over in the workers alone.
"""

import pkgutil
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ray.job_config import JobConfig


def job_config(private: bool) -> "JobConfig | None":
    """Returns the argument of that name for `ray.init`. A `private` Ray runs on this machine alone."""
    from paceline.platform.runtimes.ray.placement_internals import job_that_imports_first_from

    folders = [Path(entry).resolve() for entry in sys.path]
    if not private:
        # Other nodes have their own folders, so the driver's go along only where something would be hidden.
        homes = {_home_of(module.name) for module in pkgutil.iter_modules([str(Path.cwd())])}
        hidden = [i for i, folder in enumerate(folders) if folder in homes - {Path.cwd().resolve()}]
        folders = folders[: max(hidden, default=-1) + 1]
    return job_that_imports_first_from([str(folder) for folder in folders])


def _home_of(name: str) -> Path | None:
    """Returns the entry of `sys.path` from which the driver imports a module."""
    for entry in sys.path:
        spec = PathFinder.find_spec(name, [entry])
        if spec and spec.origin:  # A folder without `__init__.py` gives way to any module further on.
            return Path(entry).resolve()
    return None
