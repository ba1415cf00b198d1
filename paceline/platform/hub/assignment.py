"""A hub's assignment: the settings that it sends to its workers, and the checks that they apply to them."""

import hashlib
import json
import re
from typing import Any

import gymnasium as gym

from paceline.core.arguments import for_json
from paceline.core.errors import UsageError
from paceline.core.nesting import dotted, merged
from paceline.core.seeding import derive_seed
from paceline.envs.space_files import rebuild_space
from paceline.platform.config.user_code import named_code
from paceline.platform.config.validation import parse_config
from paceline.platform.planning.plan import Plan
from paceline.platform.planning.resolve import resolve
from paceline.platform.planning.stored_settings import Stored, describe_plan

PROTOCOL = 2
SHARED_SETTINGS = {
    "algo": None,  # None stands for every key of the group.
    "env": (
        "id", "kwargs", "wrappers", "training_wrappers", "frame_stack", "clip_rewards", "totals", "leave_out",
        "allow_running_statistics", "curriculum", "randomize",
    ),
    "replay": ("capacity", "warmup", "ratio", "growth", "compress"),
    "learner": ("group",),
    "run": ("episodes",),
}  # fmt: skip
ONE_MACHINE: dict[str, Any] = {
    "runtime": {"name": "inline"},
    "actors": {"count": 1, "envs": 1, "colocate": False},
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
    groups = {name: settings[name] for name in SHARED_SETTINGS if isinstance(settings.get(name), dict)}
    return {
        name: {k: v for k, v in group.items() if k in (SHARED_SETTINGS[name] or group)}
        for name, group in groups.items()
    }


def describe_assignment(plan: Plan, run_id: str) -> dict[str, Any]:
    """Returns what the workers of the hub's run should train. Its `id` changes with anything else in it."""
    assignment = {"protocol": PROTOCOL, "run": run_id, "settings": _shared_part(for_json(plan.settings()))}
    assignment |= {name: describe_plan(plan)[name] for name in ("spaces", "task")}
    return assignment | {"id": digest(json.dumps(assignment, sort_keys=True, default=str))}


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def worker_plan(assignment: dict[str, Any], overrides: dict[str, Any], name: str) -> Plan:
    """Returns the plan of the worker called `name`: the hub's settings, with the user's `overrides` on top.

    The hub cannot choose files or imports. Naming one that the user has not given raises `UsageError`.
    """
    _check_protocol(assignment)
    hub_settings = _shared_part(assignment["settings"])
    _check_code(hub_settings, dotted(overrides))
    _check_env(hub_settings, dotted(overrides))
    # Each worker has its own seed, because workers that explored alike would add nothing.
    own_seed = {"seed": derive_seed(0, name)}
    # The keys of a Dict must feed the same inputs as on the hub.
    stored = Stored([rebuild_space(space) for space in assignment["spaces"]])
    plan = resolve(merged(merged(hub_settings, {**ONE_MACHINE, **own_seed}), overrides), stored)
    if stored.spaces and assignment["task"] != describe_plan(plan)["task"]:
        raise UsageError(
            "This worker's environment has other observations or actions than the hub's. Leave out the "
            "env settings that change them, and check that both machines have the same code."
        )
    return plan


def _check_protocol(assignment: dict[str, Any]) -> None:
    protocol = assignment.get("protocol")
    if not isinstance(protocol, int) or not isinstance(assignment.get("settings"), dict):
        raise UsageError("The server does not answer like a Paceline hub. Check the address.")
    if protocol < PROTOCOL:
        raise UsageError(
            "The hub runs an older Paceline than this worker. Upgrade Paceline on the hub, and start it "
            "again with the same run.dir."
        )
    if protocol > PROTOCOL:
        raise UsageError("The hub runs a newer Paceline than this worker. Upgrade Paceline on this machine.")


def _check_code(hub_settings: dict[str, Any], given: dict[str, Any]) -> None:
    for key, name in named_code(hub_settings):
        if key not in given:
            raise UsageError(f"The hub names the code {name!r}. If you trust it, add it as {key}=...")


def _check_env(hub_settings: dict[str, Any], given: dict[str, Any]) -> None:
    env = parse_config({"env": hub_settings.get("env", {})}).env
    entry_point = gym.registry[env.id].entry_point if env.id in gym.registry else None
    is_stock = _STOCK_ID.fullmatch(env.id) or str(entry_point).startswith(_STOCK_MODULES)
    if "env.id" not in given and not is_stock:
        raise UsageError(
            f"The hub's environment is {env.id!r}, which is not a stock one. "
            "If you trust its code, add it as env.id=..."
        )
    arguments = dotted(env.kwargs, "env.kwargs.") | dotted(hub_settings.get("algo", {}), "algo.")
    for key, value in arguments.items():
        # A path, a module or an address can lead to code, and TORCS's `backend` opens a connection.
        if key not in given and (not _is_plain(value) or key == "env.kwargs.backend"):
            raise UsageError(f"The hub sets {key!r} to {value!r}. If you agree, add that setting yourself.")


def _is_plain(value: object) -> bool:
    if isinstance(value, list):
        return all(map(_is_plain, value))
    return (
        bool(_PLAIN_WORD.fullmatch(value))
        if isinstance(value, str)
        else not (value and isinstance(value, dict))
    )
