"""Tells apart runs whose settings are the same, and whose user's own code is not."""

import sys
from dataclasses import asdict
from types import FunctionType

import gymnasium as gym

from paceline.core.naming import GIVEN_CODE
from paceline.platform.config.user_code import named_code
from paceline.platform.planning.live_objects import Walk
from paceline.platform.planning.plan import Plan
from paceline.platform.planning.user_modules import describe_modules, digest, is_library

LENGTH = 12


def code_fingerprint(plan: Plan) -> str | None:
    """Returns a short hash of the user's own code that a run depends on, or None if it has none.

    That is the environment, the wrappers, the encoder and the algorithm, with the user's modules that they
    import. Comments, docstrings, data files, installed packages and Paceline do not count.
    """
    names = [name for _, name in named_code(asdict(plan.config))]
    objects = [found for found in map(_find, dict.fromkeys([plan.config.env.id, *names])) if _is_own(found)]
    first = Walk()
    first.describe(objects)
    walk = Walk(frozenset(first.changed))  # What the code changes as it runs says nothing about the code.
    described = walk.describe(objects)
    modules = describe_modules([*walk.modules, *(name.rpartition(":")[0] for name in names)])
    return digest(described, modules)[:LENGTH] if objects or modules else None


def _find(name: str) -> object:
    """Returns the class, the factory or the registered environment of this name. Planning has imported it."""
    if name in GIVEN_CODE:
        return GIVEN_CODE[name]
    module, _, path = name.rpartition(":")
    found: object = sys.modules.get(module)
    for part in path.split("."):
        found = getattr(found, part, None)
    versions = [known for known in gym.registry if known == path or known.startswith(f"{path}-v")]
    return gym.registry[versions[-1]] if found is None and versions else found


def _is_own(code: object) -> bool:
    if isinstance(code, gym.envs.registration.EnvSpec):
        code = code.entry_point or code.vector_entry_point
    if isinstance(code, str):
        return not is_library(code.partition(":")[0])
    if isinstance(code, type | FunctionType):
        return "<locals>" in code.__qualname__ or not is_library(code.__module__)
    return code is not None  # A `partial` holds the user's values, whatever it calls.
