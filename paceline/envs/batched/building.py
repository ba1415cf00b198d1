"""Builds a batched simulator with a number of copies, in this process if it can be built here."""

import copy
import importlib.util
import inspect
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from gymnasium.envs.registration import EnvSpec, load_env_creator

from paceline.core.errors import UsageError
from paceline.envs.batched.isolated import Isolated
from paceline.envs.batched.kinds import adapt, is_simulator_class
from paceline.envs.batched.simulator import Simulator, Survey

COUNT = "num_envs"
# A simulator that has another number of copies than it was asked for has a fixed one. The second number is
# for a creator that cannot be asked. Only pure functions then get it, and planning only traces those.
TRIAL_COPIES, UNLIKELY_COPIES = 6, 4099
ISAAC_LAB = "isaaclab"
Build = Callable[[int], Any]
"""Builds the user's simulator with this many copies, if it can be told a number."""

_built_here: set[str] = set()
"""The ids of the simulators that this process has built, and `ISAAC_LAB` if any may have been one of its."""


def creator_of(spec: EnvSpec) -> Callable[..., Any]:
    creator = spec.vector_entry_point or spec.entry_point
    assert creator
    return load_env_creator(creator) if isinstance(creator, str) else creator


def looks_batched(spec: EnvSpec) -> bool:
    """Returns whether the spec is more likely a batched simulator's than not, without building anything."""
    if spec.entry_point is None or spec.vector_entry_point:
        return spec.entry_point is None
    creator = creator_of(spec)
    with suppress(ValueError):  # A class that is written in C has no signature.
        return is_simulator_class(inspect.unwrap(creator)) or COUNT in inspect.signature(creator).parameters
    return False


def create(spec: EnvSpec, kwargs: dict[str, Any], count: int) -> Any:
    """Returns the user's own object. A count among `kwargs` wins, and a creator that takes none gets none."""
    # JAX would otherwise take most of a GPU that learners and the evaluator share.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    limit = {} if spec.max_episode_steps is None else {"max_episode_steps": spec.max_episode_steps}
    creator, own = creator_of(spec), {key: value for key, value in spec.kwargs.items() if key != COUNT}
    kwargs = limit | copy.deepcopy(own) | kwargs
    try:
        return creator(**{COUNT: count} | kwargs)
    except TypeError as error:
        if COUNT in kwargs or not any(text in str(error) for text in (f"'{COUNT}'", "takes no arguments")):
            raise
    return creator(**kwargs)


def make_simulator(spec: EnvSpec, build: Build, count: int, briefly: bool = False) -> Simulator:
    """Builds in a child process if the simulator allows only one in a process, and this one has had its.

    A simulator that is needed only `briefly` leaves that one place to a later one.
    """
    make = partial(adapt, partial(build, count), count)
    key, is_second = _exclusive_key(spec), spec.id in _built_here
    if key and (briefly or key in _built_here):
        return Isolated(make)
    note_built(spec)
    try:
        return make()
    except (UsageError, TypeError, ImportError):
        raise
    except Exception:  # If the simulator objects to something else than a twin, it does so there again.
        if not is_second:
            raise
    return Isolated(make)


def note_built(spec: EnvSpec) -> None:
    _built_here.update({spec.id, _exclusive_key(spec) or spec.id})


def survey(spec: EnvSpec, kwargs: dict[str, Any], build: Build) -> Survey:
    count = TRIAL_COPIES if COUNT not in kwargs and _may_take_count(creator_of(spec)) else UNLIKELY_COPIES
    with make_simulator(spec, build, count, briefly=True) as simulator:
        fixed = None if simulator.count == count else simulator.count
        return Survey(simulator.observation_space, simulator.action_space, simulator.try_out(), fixed)


def _may_take_count(creator: Callable[..., Any]) -> bool:
    try:
        inspect.signature(creator).bind_partial(**{COUNT: 1})
    except (TypeError, ValueError) as error:
        return isinstance(error, ValueError)
    return True


def _exclusive_key(spec: EnvSpec) -> str | None:
    """Names the group of which a process can build only one simulator, if this one is in such a group."""
    if (declared := getattr(inspect.unwrap(creator_of(spec)), "one_per_process", None)) is not None:
        return spec.id if declared else None
    # A factory does not show that it will build one of Isaac Lab's, so having that installed is enough.
    has_twin = spec.entry_point and spec.vector_entry_point
    return ISAAC_LAB if not has_twin and importlib.util.find_spec(ISAAC_LAB) else None
