"""What each family of environments needs: a pip extra, registration, preprocessing and other defaults."""

import importlib
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym

from paceline.envs import pools
from paceline.envs.torcs.race_report import RaceLog, describe_races, report_races


def _register_atari() -> None:
    importlib.import_module("cv2")
    ale_py = importlib.import_module("ale_py")
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)


def _register_minatar() -> None:
    if "MinAtar/Breakout-v1" not in gym.registry:
        importlib.import_module("minatar.gym").register_envs()


def _register_envpool() -> None:
    if f"{pools.NAMESPACE}/CartPole-v1" not in gym.registry:
        gym.registry.update(pools.pool_specs())


def _preprocess_atari(env: gym.Env) -> gym.Env:
    """Preprocesses Atari screens as Mnih et al. 2015 do, except that frames are stacked later.

    An episode starts with up to 30 no-ops, an action lasts four frames, and screens become 84x84 and grey.
    """
    is_ram = len(env.observation_space.shape or ()) == 1
    skips_itself = getattr(env.unwrapped, "_frameskip", 1) != 1
    return env if is_ram else gym.wrappers.AtariPreprocessing(env, frame_skip=1 if skips_itself else 4)


class Reporter(NamedTuple):
    """What a family adds to the results of `paceline eval`."""

    watch: Callable[[gym.Env], gym.Env]
    report: Callable[[list[Any], Path | None], dict[str, Any]]
    """Returns more results from the watched environments, and draws the picture that `--plot` names."""
    describe: Callable[[dict[str, Any]], str]


@dataclass(frozen=True)
class EnvFamily:
    """A group of environments, such as Atari's, that are installed, built and configured in the same way."""

    extra: str | None = None
    register: Callable[[], object] = lambda: None
    wrap: Callable[[gym.Env], gym.Env] = lambda env: env
    kwargs: dict[str, Any] = field(default_factory=dict)
    eval_kwargs: dict[str, Any] = field(default_factory=dict)
    defaults: dict[str, Any] = field(default_factory=dict)
    """The family's own defaults for settings, by dotted config key."""
    trial_kwargs: dict[str, Any] = field(default_factory=dict)
    """These go over `eval_kwargs` in `paceline eval`, which can afford longer episodes than training can."""
    reporter: Reporter | None = None
    may_hide_mask: bool = True
    """Whether an action mask may lie in `info`. Finding out takes a start of the environment."""
    coach_keyword: str | None = None
    """The argument that names a built-in player, whose actions the environment's `coach_action()` gives."""


ATARI = EnvFamily(
    "atari",
    _register_atari,
    _preprocess_atari,
    kwargs={"frameskip": 1},
    defaults={"env.frame_stack": 4, "env.clip_rewards": True, "eval.max_steps": 27_000},
    may_hide_mask=False,
)
# A race from a standing start repeats exactly, so one evaluation episode is enough. That episode has a time
# limit, so faster laps score more.
TORCS = EnvFamily(
    eval_kwargs={"start": "standing", "laps": None, "time_limit": 150},
    defaults={"env.native_vector": True, "eval.episodes": 1, "eval.max_steps": 100_000},
    trial_kwargs={"laps": 3, "time_limit": None},
    reporter=Reporter(RaceLog, report_races, describe_races),
    coach_keyword="coach",
    may_hide_mask=False,
)
ENVPOOL = EnvFamily("envpool", _register_envpool, defaults={"env.native_vector": True})
# These arguments make a pool play as `ALE/` does: with sticky actions, no FIRE at reset, and single frames.
ENVPOOL_ATARI = replace(
    ENVPOOL,
    kwargs={"repeat_action_probability": 0.25, "use_fire_reset": False, "stack_num": 1},
    defaults=ENVPOOL.defaults | ATARI.defaults,
)
POOL_TRAINING_AIDS = ("reward_clip", "episodic_life")

_BY_NAMESPACE = {"ALE": ATARI, "MinAtar": EnvFamily("minatar", _register_minatar), pools.NAMESPACE: ENVPOOL}
_BY_MODULE = {
    "ale_py": ATARI,
    "gymnasium.envs.box2d": EnvFamily("box2d"),
    "gymnasium.envs.mujoco": EnvFamily("mujoco"),
    "minatar": _BY_NAMESPACE["MinAtar"],
    "paceline.envs.remote": EnvFamily(may_hide_mask=False),
    "paceline.envs.torcs.env": TORCS,
}


def family_by_name(env_id: str) -> EnvFamily:
    """Returns the family that an id's name suggests, which works before the id is registered."""
    return ATARI if "NoFrameskip" in env_id else _BY_NAMESPACE.get(env_id.partition("/")[0], EnvFamily())


def _family_of_pool(env_id: str, kwargs: Mapping[str, Any]) -> EnvFamily:
    """Evaluations play whole, unclipped games. A pool that is told to stack frames gets no second stack."""
    family = ENVPOOL_ATARI if pools.is_atari(env_id) else ENVPOOL
    stacked = {"env.frame_stack": 1} if kwargs.get("stack_num", 1) != 1 else {}
    whole_games = {name: False for name in POOL_TRAINING_AIDS if name in kwargs}
    return replace(family, eval_kwargs=whole_games, defaults=family.defaults | stacked)


def family_of(spec: gym.envs.registration.EnvSpec, kwargs: Mapping[str, Any]) -> EnvFamily:
    if spec.namespace == pools.NAMESPACE:
        return _family_of_pool(spec.id, kwargs)
    entry_point = spec.entry_point if isinstance(spec.entry_point, str) else ""
    return next(
        (family for module, family in _BY_MODULE.items() if entry_point.startswith(module)), EnvFamily()
    )


def register_installed() -> None:
    """Registers every installed family, so that a misspelt id can be matched against all of their ids."""
    for family in _BY_NAMESPACE.values():
        with warnings.catch_warnings(action="ignore"), suppress(ImportError):
            family.register()
