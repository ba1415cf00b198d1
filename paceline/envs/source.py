"""Finds and checks an environment once in the driver, so that any process can then build it."""

import difflib
import inspect
import re
import sys
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, get_env_id, load_env_creator

from paceline.core.arguments import revive
from paceline.core.errors import UsageError
from paceline.core.naming import GIVEN_CODE, find_class, find_named
from paceline.envs.actions import bounded
from paceline.envs.batched import building
from paceline.envs.batched.kinds import NotBatched, is_gym_style, is_simulator_class
from paceline.envs.batched.simulator import Simulator, Survey
from paceline.envs.config import EnvConfig
from paceline.envs.families import EnvFamily, family_by_name, family_of, register_installed
from paceline.envs.multiagent.game import Game, adapting
from paceline.envs.multiagent.totals import PlainGameSteps
from paceline.envs.normalizers import find_normalizer
from paceline.envs.pools import is_atari
from paceline.envs.totals import PlainSteps

TIME_LIMIT = "max_episode_steps"


class Findings(NamedTuple):
    """What building an environment shows."""

    spaces: tuple[gym.Space, gym.Space]
    """The observation space and the action space."""
    batched: Survey | None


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
    allow_running_statistics: bool = False
    action_bound: float | None = None
    batched: Survey | None = None
    """What `examine` has found, if this is a batched simulator that has no single environment."""

    @property
    def can_batch(self) -> bool:
        return bool(self.batched or self.spec.vector_entry_point)

    @property
    def family(self) -> EnvFamily:
        return family_of(self.spec, self.kwargs)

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
        # Gymnasium's checks of the spaces and of the order of calls would slow every step.
        spec = replace(self.spec, order_enforce=False, disable_env_checker=True)
        kwargs = family.kwargs | revive(self.kwargs)
        # `gym.make` keeps this argument for its own TimeLimit, so the constructor gets it through the spec.
        if TIME_LIMIT in kwargs and TIME_LIMIT in _parameters(spec):
            spec = replace(spec, kwargs={**spec.kwargs, TIME_LIMIT: kwargs[TIME_LIMIT]})
        env = family.wrap(gym.make(spec, **kwargs))
        for wrap in self.wrappers:
            env = wrap(env)
        env = (PlainGameSteps if isinstance(env.unwrapped, Game) else PlainSteps)(env, self.totals)
        if self.action_bound:
            env.action_space = bounded(env.action_space, self.action_bound)
        return env

    def make_vector(self, count: int) -> Any:
        """Returns the environment's own vector version, or the batched simulator as it is."""
        envs = building.create(self.spec, self.family.kwargs | revive(self.kwargs), count)
        self._refuse_normalizer(envs)
        return envs

    def make_batched(self, count: int) -> Simulator:
        """Returns `make_vector` behind the interface of batched simulators. Its count may be a fixed one."""
        simulator = building.make_simulator(self.spec, self.make_vector, count)
        simulator.action_space = bounded(simulator.action_space, self.action_bound)
        return simulator

    def spaces(self, key: str = "env.kwargs") -> tuple[gym.Space, gym.Space]:
        return self.examine(key).spaces

    def examine(self, key: str = "env.kwargs") -> Findings:
        """Builds one environment, or explains why it cannot. `key` names the setting to blame for that."""
        try:
            found = self._build_once()
        except (ImportError, gym.error.DependencyNotInstalled) as error:
            raise _missing_package_error(self.spec.id, self.family, error) from error
        except (TypeError, ValueError, KeyError, AssertionError) as error:
            if not self.kwargs and "required" not in str(error):
                raise
            raise UsageError(f"{self.spec.id} does not accept these {key}: {self._cause(error)}") from error
        if not isinstance(found, Survey):
            self._refuse_normalizer(found)
            found.close()
            return Findings((found.observation_space, found.action_space), None)
        return Findings((found.observation_space, bounded(found.action_space, self.action_bound)), found)

    def _build_once(self) -> gym.Env | Survey:
        """Only what a factory returns shows what it is, so a wrong first guess builds it twice."""
        if self.batched or building.looks_batched(self.spec):
            with suppress(*([NotBatched] if self.spec.entry_point else [])):
                return building.survey(self.spec, self.kwargs, self.make_vector)
        try:
            if not is_gym_style(env := self.make()):
                return env
            env.close()
        except TypeError as error:
            if "must inherit from the gymnasium.Env" not in str(error):
                raise
        building.note_built(self.spec)
        return building.survey(self.spec, self.kwargs, self.make_vector)

    def _cause(self, error: Exception) -> str:
        """Says why the constructor failed. For a key that it does not take, it gives those that it does."""
        cause = str(error).split(" was raised from the environment creator")[0]
        parameters = _parameters(self.spec)
        unknown = [key for key in self.kwargs if key not in {*parameters, TIME_LIMIT}]
        is_open = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        if is_open or not unknown or not re.search("unexpected keyword|takes no arguments", cause):
            return cause
        near = difflib.get_close_matches(str(unknown[0]), parameters, 1)
        hint = f"Did you mean {near[0]}?" if near else f"It takes {', '.join(parameters) or 'no arguments'}."
        return f"{', '.join(map(str, unknown))}. {hint}"

    def _refuse_normalizer(self, env: gym.Env | gym.vector.VectorEnv) -> None:
        if not (name := find_normalizer(env)):
            return
        cause = (
            f"{name} scales observations or rewards by running statistics, which are not saved with a "
            "policy. Returns would be in its units, or the policy would fail on raw observations."
        )
        if not self.allow_running_statistics:
            getattr(env, "close", lambda: None)()
            raise UsageError(
                f"{cause} Remove it, as Paceline normalises both by itself. "
                "To go on with a run that has it, set env.allow_running_statistics=true."
            )
        warnings.warn(f"{cause} Train again without it.", stacklevel=1)


def _parameters(spec: EnvSpec) -> Mapping[str, inspect.Parameter]:
    entry_point = spec.entry_point or spec.vector_entry_point
    creator = load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point
    if creator is None or (isinstance(made := inspect.unwrap(creator), type) and _has_no_constructor(made)):
        return {}
    return inspect.signature(creator).parameters


def _has_no_constructor(kind: type) -> bool:
    return not any("__init__" in vars(base) for base in kind.__mro__[:-1])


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
    """The spec's id is the name of the user's class or function, by which messages call the environment."""
    name = getattr(getattr(creator, "func", creator), "__name__", type(creator).__name__)
    spec = EnvSpec(re.sub(r"\W", "", name), creator if _is_env_class(creator) else adapting(creator))
    return EnvSource(spec, kwargs)


def _is_env_class(code: object) -> bool:
    return (isinstance(code, type) and issubclass(code, gym.Env)) or is_simulator_class(code)


def is_plain_factory(env_id: str) -> bool:
    """Returns whether the id names a function or a class that nothing shows to be a maker of environments."""
    module, _, name = env_id.rpartition(":")
    code = _code_named(module, name) if module and "<" not in name else None
    bases = {base.__name__ for base in getattr(code, "__mro__", ())}
    is_pettingzoos = module.startswith("pettingzoo.") and name in ("env", "raw_env")
    is_game = is_pettingzoos or name.endswith("parallel_env") or bases & {"ParallelEnv", "AECEnv"}
    return callable(code) and not (is_game or _is_env_class(code))


def _code_named(module: str, name: str) -> object:
    return getattr(find_named(f"{module}:", "env.id"), name, None)


def source_for(env: EnvConfig) -> EnvSource:
    """Returns the environment that these settings describe, without its `training_wrappers`."""
    source = find_env(env.id, env.kwargs).with_wrappers(env.wrappers, "env.wrappers")
    if is_atari(source.spec.id) and env.kwargs.get("reward_clip") and env.clip_rewards is not False:
        # `env.clip_rewards` clips them for learning alone, whereas a pool would also clip the returns.
        source = source.with_kwargs({"reward_clip": False})
    totals = tuple(dict.fromkeys(env.totals))
    source = replace(source, totals=totals, action_bound=env.action_bound)
    return replace(source, allow_running_statistics=env.allow_running_statistics)


def find_env(env_id: str, kwargs: dict[str, Any]) -> EnvSource:
    """Looks up a Gymnasium id, `module:Id` for an id that the module registers, or a class or factory."""
    module, _, name = env_id.rpartition(":")
    if env_id in GIVEN_CODE:
        return _unregistered(GIVEN_CODE[env_id], kwargs)
    if module:
        if module.partition(".")[0] in sys.stdlib_module_names and is_plain_factory(env_id):
            raise UsageError(
                f"env.id={env_id} is in Python's own library, which has no environments. "
                "If the module is yours, give it another name."
            )
        if callable(defined := _code_named(module, name)):
            return _unregistered(defined, kwargs)
        if "<" in name or (module == "__main__" and name not in gym.registry):
            raise UsageError(
                f"env.id={env_id} is a local function or a script's own, which only paceline.train takes. "
                "Pass env.id=module:name for one at the top of a module, or a Gymnasium id."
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
    versions = (spec for spec in gym.registry.values() if get_env_id(spec.namespace, spec.name, None) == name)
    return max(versions, key=lambda spec: spec.version or 0, default=None)


def _missing_package_error(env_id: str, family: EnvFamily, error: Exception) -> UsageError:
    if family.extra is None:
        return UsageError(f"{env_id} needs a package that is not installed: {error}")
    return UsageError(
        f"{env_id} needs Paceline's '{family.extra}' extra. "
        f"In your Paceline checkout, run: pip install '.[{family.extra}]'"
    )
