"""The Python interface: `paceline.train`, `paceline.load` and what they return."""

import os
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from paceline.core.arguments import storable
from paceline.core.errors import Stopped, UsageError
from paceline.core.naming import name_of
from paceline.core.nesting import dotted, merged, nested
from paceline.platform.config.composition import preset_values
from paceline.platform.config.files import GROUPS
from paceline.platform.config.overrides import check_allowed
from paceline.platform.config.user_code import KEYS_NAMING_CODE
from paceline.platform.deploy.agent import Agent
from paceline.platform.deploy.saved_policy import CODE_KEYS, Which, load_policy
from paceline.platform.planning.resolve import resolve
from paceline.platform.serving.limits import SERVING_LIMITS, Limits
from paceline.platform.tracking.tracker import Callback
from paceline.platform.training import run
from paceline.platform.training.failed_start import recording_failure

if TYPE_CHECKING:
    from starlette.types import ASGIApp

__all__ = ["Agent", "Result", "load", "policy_app", "train"]

CONSTRUCTOR_KEYS = (
    "env.kwargs",
    "env.eval_kwargs",
    "env.wrappers.",
    "env.training_wrappers.",
    "algo.encoder_kwargs",
)
"""The beginnings of the keys whose values go to a user's constructor."""


@dataclass(frozen=True)
class Result:
    """The outcome of `paceline.train`. The score and `best_step` are None if the run made no evaluation."""

    run_dir: str
    env_steps: int
    updates: int
    eval_return: float | None
    """The chosen policy's mean return, on starts that did not choose it."""
    seconds: float
    eval_interval: list[float] | None
    """The 95% interval of `eval_return`, as [low, high]. One episode gives none."""
    best_step: int | None
    """The step of the chosen policy, which is the one that `paceline.load` gives."""
    kept_limits: bool | None = None
    """Whether the chosen policy kept `algo.limits`, or None if the run has no limits or no score."""


def train(
    env: str | Callable[..., gym.Env] | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    callbacks: Sequence[Callback] = (),
) -> Result:
    """Trains an agent on `env`, which is a Gymnasium id or a function that makes an environment.

    `settings` takes the command line's keys. Each callback gets every row of metrics, and can end the run by
    returning True.
    """
    started, given = time.monotonic(), _as_config_value(settings or {})
    if not (env is None or isinstance(env, str) or callable(env)):
        raise UsageError(
            "env should be an id or a factory, such as the environment's class, "
            "because each actor makes its own environments."
        )
    if not (isinstance(callbacks, Sequence) and all(map(callable, callbacks))):
        raise UsageError("callbacks should be a list of functions, such as callbacks=[function].")
    choices = {group: given.pop(group) for group in GROUPS if isinstance(given.get(group), str)}
    if env is not None:
        given["env.id"] = env if isinstance(env, str) else name_of(env)
    given = nested(given)
    if isinstance(given.get("algo"), dict) and "name" in given["algo"]:
        choices["algo"] = str(given["algo"].pop("name"))
    own = {"algo": {"name": choices.pop("algo")}} if ":" in choices.get("algo", "") else {}
    values = merged(preset_values(choices) | own, given)
    with recording_failure(dotted(values).get("run.dir")):
        plan = resolve(values)
    try:
        summary = run.train(plan, started, callbacks)
    except Stopped as stop:  # The run has been saved, so the signal can have its usual effect.
        signal.raise_signal(stop.signal_number)
        raise SystemExit(128 + stop.signal_number) from None
    return Result(**{field.name: summary[field.name] for field in fields(Result)})


def load(
    run_dir: str | os.PathLike[str],
    *,
    latest: bool = False,
    best: bool | None = None,
    checkpoint: int | None = None,
    policy: str | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int | None = None,
) -> Agent:
    """Loads a run's chosen policy, its `latest` one, or that of the `checkpoint` at a step.

    `best=True` refuses a run that no evaluation has chosen for, and `best=False` takes the latest.
    `settings` can name the algorithm or the encoder again, for a class that has moved. `seed` makes the
    agent's stochastic actions repeat. A multi-agent run that has several policies needs the name of one.
    """
    which, given = _which(latest, best, checkpoint, policy), _code_settings(settings)
    return load_policy(os.fspath(run_dir), which, given).agent(seed)


def policy_app(
    run_dir: str | os.PathLike[str],
    *,
    latest: bool = False,
    checkpoint: int | None = None,
    policy: str | None = None,
    settings: Mapping[str, Any] | None = None,
    follow: bool = False,
    stochastic: bool = False,
    sessions: int = SERVING_LIMITS.sessions,
    idle_seconds: float = SERVING_LIMITS.idle_seconds,
) -> "ASGIApp":
    """Returns what `paceline serve` runs, for your own ASGI server. The arguments are that command's."""
    from paceline.platform.deploy.served import served
    from paceline.web.access import read_token

    if not (sessions >= 1 and idle_seconds > 0):
        raise UsageError("sessions and idle_seconds should be above 0.")
    which, given = _which(latest, None, checkpoint, policy), _code_settings(settings)
    limits, token = Limits(sessions, idle_seconds), read_token(None)
    return served(os.fspath(run_dir), which, given, limits, token, follow=follow, stochastic=stochastic)


def _which(latest: bool, best: bool | None, checkpoint: int | None, policy: str | None) -> Which:
    if latest and (best or checkpoint is not None):
        raise UsageError("Choose either the latest policy or another, and not both.")
    return Which(False if latest else best, checkpoint, policy)


def _code_settings(settings: Mapping[str, Any] | None) -> dict[str, Any]:
    given = nested(_as_config_value(settings or {}))
    check_allowed(dotted(given), CODE_KEYS)
    return given


def _as_config_value(value: Any, key: str = "") -> Any:
    """Returns settings as a config file would hold them, and refuses values that storing would change."""
    if isinstance(value, type) and (
        key in KEYS_NAMING_CODE or key.removesuffix(".name") in (*KEYS_NAMING_CODE, "algo")
    ):
        return name_of(value)
    if key.startswith(CONSTRUCTOR_KEYS):
        return storable(value, key)
    if isinstance(value, Mapping) and all(isinstance(name, str) for name in value):
        return {name: _as_config_value(item, f"{key}.{name}".lstrip(".")) for name, item in value.items()}
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return [_as_config_value(item, key) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value if isinstance(value, str | int) else storable(value, key)
