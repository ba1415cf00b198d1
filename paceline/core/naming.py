"""Converts between a user's classes and their names in a config, which are written `module:Name`."""

import pkgutil
from collections.abc import Callable
from typing import Any, TypeVar

from paceline.core.errors import UsageError

Base = TypeVar("Base")
GIVEN_CODE: dict[str, Callable[..., object]] = {}
"""The classes and factories that this process was given as objects, by name. They need not be importable, as
a notebook's class or a lambda is not."""


def name_of(code: Callable[..., object]) -> str:
    """Returns `module:Name` for a class or a factory, and remembers it so that this process can find it."""
    named = code if hasattr(code, "__qualname__") else type(code)
    name = f"{named.__module__}:{named.__qualname__}"
    GIVEN_CODE[name] = code
    return name


def find_named(name: str, key: str) -> Any:
    """Returns the object that the setting `key` names as `module:name`, or None if the module lacks it."""
    module, _, path = name.rpartition(":")
    if name in GIVEN_CODE or "<" in path:  # A lambda, or a class inside a function, cannot be imported.
        return GIVEN_CODE.get(name)
    try:
        return pkgutil.resolve_name(name)
    except AttributeError as error:
        if error.name not in path.split("."):  # The module's own code has failed.
            raise
        return None
    except (ImportError, ValueError) as error:
        raise UsageError(
            f"Cannot import '{module}' for {key}={name}: {error}. Install it, or run from the folder that "
            "holds it. Its name must be one that `import` takes, so write _ in place of a hyphen."
        ) from error


def find_class(name: str, base: type[Base], key: str) -> type[Base]:
    """Returns the class that the setting `key` names.

    It must be a subclass of `base`, so that an untrusted config cannot have an arbitrary function called.
    """
    module, _, path = name.rpartition(":")
    if not module:
        raise UsageError(f"{key}={name} should name a class as module:Class.")
    found = find_named(name, key)
    if found is None and module == "__main__":
        raise UsageError(
            f"{key}={name} was defined in the script or notebook that trained the run. "
            f"Define {path} here too, or move it to a module and pass {key}=module:{path}."
        )
    if not (isinstance(found, type) and issubclass(found, base)):
        raise UsageError(f"{key}={name}: '{module}' has no {base.__name__} class named '{path}'.")
    return found
