"""The task that a hub describes, and how much of it a worker believes."""

import re
from typing import Any

import gymnasium as gym

from paceline.core.arguments import for_json
from paceline.core.errors import UsageError
from paceline.core.nesting import dotted, merged
from paceline.core.seeding import derive_seed
from paceline.platform.config.schema import with_first_revision
from paceline.platform.config.user_code import named_code
from paceline.platform.config.validation import parse_config
from paceline.platform.planning.plan import Plan
from paceline.platform.planning.resolve import make_plan

PROTOCOL = 1
SHARED = {
    "algo": None,  # all of it
    "env": ("id", "kwargs", "wrappers", "training_wrappers", "frame_stack", "clip_rewards"),
    "replay": ("capacity", "warmup", "ratio"),
    "learner": ("group",),
    "run": ("episodes",),
}
ONE_MACHINE: dict[str, Any] = {
    "runtime": {"name": "inline"},
    "actors": {"count": 1, "envs": 1},
    "replay": {"shards": 1},
    "run": {"steps": None, "resume": True},
    "eval": {"every": None},
    "wandb": {"mode": "disabled"},
}
_STOCK_ID = re.compile(r"(ALE|MinAtar)/[\w-]+|paceline/Torcs-v0")
_STOCK_MODULES = tuple(
    f"gymnasium.envs.{name}" for name in ("classic_control", "toy_text", "box2d", "mujoco")
)
_PLAIN_WORD = re.compile(r"[\w-]*")


def _shared_part(settings: dict[str, Any]) -> dict[str, Any]:
    groups = {name: settings[name] for name in SHARED if isinstance(settings.get(name), dict)}
    return {
        name: {k: v for k, v in group.items() if k in (SHARED[name] or group)}
        for name, group in groups.items()
    }


def describe_assignment(plan: Plan) -> dict[str, Any]:
    settings = _shared_part(for_json(plan.settings()))
    unsaid = {"revision": 1, **plan.config.algo.first_revision}
    if unsaid.items() <= settings["algo"].items():
        # A worker of the first release would refuse these keys, and a later one assumes these values.
        settings["algo"] = {name: value for name, value in settings["algo"].items() if name not in unsaid}
    return {"protocol": PROTOCOL, "settings": settings}


def worker_plan(task: dict[str, Any], overrides: dict[str, Any], name: str) -> Plan:
    """The hub's learning settings under the owner's `overrides`. It has no say over files or imports."""
    if task.get("protocol") != PROTOCOL or not isinstance(task.get("settings"), dict):
        raise UsageError(
            "The hub speaks another protocol than this worker. Install the same Paceline on both."
        )
    theirs = _shared_part(with_first_revision(task["settings"]))
    _check_code(theirs, dotted(overrides))
    _check_env(theirs, dotted(overrides))
    own_stream = {"seed": derive_seed(0, name)}  # workers that explored alike would add nothing
    return make_plan(merged(merged(theirs, {**ONE_MACHINE, **own_stream}), overrides))


def _check_code(theirs: dict[str, Any], named: dict[str, Any]) -> None:
    for key, name in named_code(theirs):
        if key not in named:
            raise UsageError(f"The hub names the code {name!r}. If you trust it, add it as {key}=...")


def _check_env(theirs: dict[str, Any], named: dict[str, Any]) -> None:
    env = parse_config({"env": theirs.get("env", {})}).env
    entry_point = gym.registry[env.id].entry_point if env.id in gym.registry else None
    is_stock = _STOCK_ID.fullmatch(env.id) or str(entry_point).startswith(_STOCK_MODULES)
    if "env.id" not in named and not is_stock:
        raise UsageError(
            f"The hub's environment is {env.id!r}, which is not a stock one. "
            "If you trust its code, add it as env.id=..."
        )
    for key, value in (dotted(env.kwargs, "env.kwargs.") | dotted(theirs.get("algo", {}), "algo.")).items():
        # A path, a module or an address can lead to code, and TORCS's `backend` opens a connection.
        if key not in named and (not _is_plain(value) or key == "env.kwargs.backend"):
            raise UsageError(f"The hub sets {key!r} to {value!r}. If you agree, add that setting yourself.")


def _is_plain(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(_is_plain, value))
    return (
        bool(_PLAIN_WORD.fullmatch(value))
        if isinstance(value, str)
        else not (value and isinstance(value, dict))
    )
