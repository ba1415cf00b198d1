"""Finds and checks an environment once in the driver, so that any process can then build it."""

import difflib
import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import (
    EnvSpec,
    find_highest_version,
    get_env_id,
    load_env_creator,
    parse_env_id,
)

from paceline.core.arguments import revive
from paceline.core.errors import UsageError
from paceline.core.naming import GIVEN_CODE, find_class, import_module
from paceline.envs.config import EnvConfig
from paceline.envs.families import EnvFamily, family_by_name, family_of, register_installed
from paceline.envs.multiagent.game import Game, adapting
from paceline.envs.outcomes import PlainSteps, PlainVectorSteps
from paceline.envs.totals import SumAgentTotals, SumTotals, SumVectorTotals

TIME_LIMIT = "max_episode_steps"


@dataclass(frozen=True)
class EnvSource:
    """Everything that is needed to build an environment in any process.

    The source carries the whole spec, so an environment that is registered only in the driver works on
    workers too.
    """

    spec: EnvSpec
    kwargs: dict[str, Any]
    wrappers: tuple[Callable[[gym.Env], gym.Env], ...] = ()
    totals: tuple[str, ...] = tuple(EnvConfig().totals)
    """The numbers of `info` to sum over each episode."""

    @property
    def family(self) -> EnvFamily:
        return family_of(self.spec)

    def with_kwargs(self, kwargs: dict[str, Any]) -> "EnvSource":
        return replace(self, kwargs={**self.kwargs, **kwargs})

    def with_wrappers(self, entries: list[str | dict[str, Any]], key: str) -> "EnvSource":
        """Returns a source with more wrappers. `key` names the setting that lists them, for error messages.

        Each entry is `module:Class`, or a dict with that as `name` beside the wrapper's arguments.
        """
        return replace(self, wrappers=(*self.wrappers, *(_find_wrapper(entry, key) for entry in entries)))

    def make(self) -> gym.Env:
        family = self.family
        family.register()
        spec, kwargs = self.spec, {"disable_env_checker": True, **family.kwargs, **revive(self.kwargs)}
        # `gym.make` keeps this argument for its own TimeLimit, so the constructor gets it through the spec.
        if TIME_LIMIT in kwargs and _has_parameter(spec, TIME_LIMIT):
            spec = replace(spec, kwargs={**spec.kwargs, TIME_LIMIT: kwargs[TIME_LIMIT]})
        env = family.wrap(gym.make(spec, **kwargs))
        for wrap in self.wrappers:
            env = wrap(env)
        summing = SumAgentTotals if isinstance(env.unwrapped, Game) else SumTotals
        return summing(PlainSteps(env), self.totals)

    def make_vector(self, count: int) -> gym.vector.VectorEnv:
        envs = gym.make_vec(self.spec, count, vectorization_mode="vector_entry_point", **revive(self.kwargs))
        return SumVectorTotals(PlainVectorSteps(envs), self.totals)

    def spaces(self) -> tuple[gym.Space, gym.Space]:
        """Builds one environment and returns its observation and action space, or explains why it cannot."""
        try:
            env = self.make()
        except (ImportError, gym.error.DependencyNotInstalled) as error:
            raise _missing_package_error(self.spec.id, self.family, error) from error
        except (TypeError, ValueError, KeyError, AssertionError) as error:
            if "must inherit from the gymnasium.Env" in str(error):
                raise UsageError(
                    "The environment is not a gymnasium.Env. Derive its class from gymnasium.Env."
                ) from error
            if not self.kwargs and "required" not in str(error):
                raise
            cause = str(error).split(" was raised from the environment creator")[0]
            raise UsageError(f"{self.spec.id} does not accept these env.kwargs: {cause}") from error
        env.close()
        return env.observation_space, env.action_space


def _has_parameter(spec: EnvSpec, name: str) -> bool:
    creator = load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
    return creator is not None and name in inspect.signature(creator).parameters


def _find_wrapper(entry: str | dict[str, Any], key: str) -> Callable[[gym.Env], gym.Env]:
    arguments = dict(entry) if isinstance(entry, dict) else {"name": entry}
    name = str(arguments.pop("name", ""))
    wrapper = find_class(name, gym.Wrapper, key)

    def wrap(env: gym.Env) -> gym.Env:
        try:
            return wrapper(env, **revive(arguments))
        except (TypeError, ValueError, AssertionError) as error:
            raise UsageError(f"{name} in {key} refuses this environment or {arguments}: {error}") from error

    return wrap


def _unregistered(creator: Callable[..., Any], kwargs: dict[str, Any]) -> EnvSource:
    return EnvSource(EnvSpec("YourEnv", creator if _is_env_class(creator) else adapting(creator)), kwargs)


def _is_env_class(code: object) -> bool:
    return isinstance(code, type) and issubclass(code, gym.Env)


def _makes_games(name: str, code: object) -> bool:
    """Goes by PettingZoo's names, so that an untrusted config cannot have an arbitrary function called."""
    bases = {base.__name__ for base in getattr(code, "__mro__", ())}
    return callable(code) and (name.endswith("parallel_env") or "ParallelEnv" in bases)


def source_for(env: EnvConfig) -> EnvSource:
    """Returns the environment that these settings describe, without its `training_wrappers`."""
    source = find_env(env.id, env.kwargs).with_wrappers(env.wrappers, "env.wrappers")
    return replace(source, totals=tuple(dict.fromkeys(env.totals)))


def find_env(env_id: str, kwargs: dict[str, Any]) -> EnvSource:
    """Looks up a Gymnasium id, `module:Id` for an id that the module registers, or `module:EnvClass`."""
    module, _, name = env_id.rpartition(":")
    if env_id in GIVEN_CODE:
        return _unregistered(GIVEN_CODE[env_id], kwargs)
    if module:
        defined = getattr(import_module(module, "env.id", env_id), name, None)
        if defined is not None and (_is_env_class(defined) or _makes_games(name, defined)):
            return _unregistered(defined, kwargs)
        if "<" in name or callable(defined) or (module == "__main__" and name not in gym.registry):
            raise UsageError(
                f"env.id={env_id} is a factory or a script's own class, which only paceline.train takes. "
                "Pass env.id=module:Class, module:parallel_env, or a Gymnasium id."
            )
    family = family_by_name(name)
    try:
        family.register()
    except ImportError as error:
        raise _missing_package_error(name, family, error) from error
    spec = gym.registry.get(name) or _newest_version(name)
    if spec is None:
        if not _near_names(name, cutoff=0.8):
            register_installed()
        near = _near_names(name, cutoff=0.6)
        hint = f"Did you mean {' or '.join(near)}?" if near else "For one of your own, use env.id=module:Id."
        raise UsageError(f"Unknown environment '{name}'. {hint}")
    return EnvSource(spec, kwargs)


def _near_names(name: str, cutoff: float) -> list[str]:
    by_lower = {known.lower(): known for known in gym.registry}
    return [by_lower[match] for match in difflib.get_close_matches(name.lower(), by_lower, 3, cutoff)]


def _newest_version(name: str) -> EnvSpec | None:
    try:
        namespace, base, version = parse_env_id(name)
    except gym.error.Error:
        return None
    if version is not None:
        return None
    return gym.registry.get(get_env_id(namespace, base, find_highest_version(namespace, base)))


def _missing_package_error(env_id: str, family: EnvFamily, error: Exception) -> UsageError:
    if family.extra is None:
        return UsageError(f"{env_id} needs a package that is not installed: {error}")
    return UsageError(
        f"{env_id} needs Paceline's '{family.extra}' extra. "
        f"In your Paceline checkout, run: pip install '.[{family.extra}]'"
    )
