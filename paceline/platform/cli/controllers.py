"""Finds a user's own controller, which gives one action for one observation and may keep state."""

import copy
import inspect
import random
import traceback
from collections.abc import Callable
from types import CellType, FunctionType, MethodType
from typing import Any

import gymnasium as gym
import numpy as np

from paceline.actors.recorded import Controller
from paceline.core.errors import RunError, UsageError
from paceline.core.naming import find_named

Act = Callable[[Any], Any]
RANDOM = (random.Random, np.random.Generator, np.random.RandomState, gym.Space)
"""These are never put back, or every episode would draw the same numbers."""


def find_controller(name: str, given_as: str) -> Controller:
    """Returns a controller that starts each episode afresh, and so must play one episode at a time.

    `name` is that of a function, a class, an object or a method. `given_as` names the argument that held it.
    """
    module, _, path = name.rpartition(":")
    if not module:
        raise UsageError(f"{given_as} {name} should name a function, a class or an object as module:name.")
    if isinstance(found := find_named(name, given_as), type):
        found = _call(name, "be a class that can be built without arguments", found)
    if not callable(act := found if callable(found) else getattr(found, "act", None)):
        raise UsageError(
            f"'{module}' has no function named '{path}', nor a class or an object with `__call__` or `act`. "
            "Give one that takes an observation."
        )
    begin, current = _restarter(act), act

    def control(observation: Any, reward: float | None) -> Any:
        nonlocal current
        if reward is None:
            current = _call(name, "have a reset() that needs no arguments", begin)
        return _call(name, "take one observation and return one action", current, observation)

    return control


def _call(name: str, duty: str, function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        if place.filename == __file__ and isinstance(error, TypeError):
            raise UsageError(f"{name} should {duty}: {error}.") from None
        raise RunError(f"{name} raised {error!r} at {place.filename}, line {place.lineno}.") from error


def _restarter(act: Act) -> Callable[[], Act]:
    """Returns a function that gives `act` as an episode should find it: reset, or else copied from now."""
    owner: Any = act.__self__ if isinstance(act, MethodType) else act
    if callable(getattr(owner, "reset", None)):

        def reset() -> Act:
            owner.reset()
            return act

        return reset
    if inspect.isfunction(act):
        cells = [cell.cell_contents for cell in act.__closure__ or ()]
        shared = _never_copied([*cells, *(act.__defaults__ or ())])

        def rebuild() -> Act:
            contents, defaults = copy.deepcopy((cells, act.__defaults__), dict(shared))
            closure = tuple(map(CellType, contents))
            fresh = FunctionType(act.__code__, act.__globals__, act.__name__, defaults, closure)
            fresh.__kwdefaults__ = act.__kwdefaults__
            return fresh

        return rebuild
    shared = _never_copied(list(getattr(owner, "__dict__", {}).values()))
    return (lambda: copy.deepcopy(act, dict(shared))) if _can_copy(act, shared) else (lambda: act)


def _never_copied(parts: list[Any]) -> dict[int, Any]:
    """Returns a memo with which `deepcopy` shares generators, and what it cannot copy, such as a solver."""
    return {id(part): part for part in parts if isinstance(part, RANDOM) or not _can_copy(part, {})}


def _can_copy(value: object, shared: dict[int, Any]) -> bool:
    try:
        copy.deepcopy(value, dict(shared))
    except Exception:
        return False
    return True
