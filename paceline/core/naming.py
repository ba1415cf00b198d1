"""A user's code in a config, written `module:Name`."""

import importlib
from functools import reduce
from typing import Any, TypeVar

from paceline.core.errors import UsageError

Base = TypeVar("Base")
GIVEN: dict[str, Any] = {}
"""What this process was handed as objects, which need not be importable: a notebook's classes, a lambda."""


def name_of(code: Any) -> str:
    """Also remembers `code`, so that the name can be turned back into it here."""
    named = code if hasattr(code, "__qualname__") else type(code)
    name = f"{named.__module__}:{named.__qualname__}"
    GIVEN[name] = code
    return name


def import_module(module: str, key: str, name: str) -> Any:
    try:
        return importlib.import_module(module)
    except (ImportError, TypeError) as error:
        raise UsageError(
            f"Cannot import '{module}' for {key}={name}: {error}. "
            "Install it, or run from the folder that holds it."
        ) from error


def find_class(name: str, base: type[Base], key: str) -> type[Base]:
    """Only subclasses of `base`, so that a stranger's config cannot have just any function called."""
    module, _, path = name.rpartition(":")
    if not module:
        raise UsageError(f"{key}={name} should name a class as module:Class.")
    found = GIVEN.get(name) or reduce(
        lambda owner, part: getattr(owner, part, None), path.split("."), import_module(module, key, name)
    )
    if found is None and module == "__main__":
        raise UsageError(
            f"{key}={name} was defined in the script or notebook that trained the run. "
            f"Define {path} here too, or move it to a module and pass {key}=module:{path}."
        )
    if not (isinstance(found, type) and issubclass(found, base)):
        raise UsageError(f"{key}={name}: '{module}' has no {base.__name__} class named '{path}'.")
    return found
