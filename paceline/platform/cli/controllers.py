"""Finds a user's own controller, which is a function from one observation to one action."""

import traceback
from typing import Any

from paceline.actors.recorded import Controller
from paceline.core.errors import RunError, UsageError
from paceline.core.naming import import_module


def find_controller(name: str, given_as: str) -> Controller:
    """`given_as` names the argument that held `module:function`."""
    module, _, path = name.rpartition(":")
    if not module:
        raise UsageError(f"{given_as} {name} should name a function as module:function.")
    function: Any = import_module(module, given_as, name)
    for part in path.split("."):
        function = getattr(function, part, None)
    if not callable(function) or isinstance(function, type):
        raise UsageError(f"'{module}' has no function named '{path}'. Give one that takes an observation.")

    def control(observation: Any, reward: float | None) -> Any:
        try:
            return function(observation)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            if error.__traceback__ and not error.__traceback__.tb_next and isinstance(error, TypeError):
                raise UsageError(
                    f"{name} should take one observation and return one action: {error}."
                ) from None
            raise RunError(f"{name} raised {error!r} at {place.filename}, line {place.lineno}.") from error

    return control
