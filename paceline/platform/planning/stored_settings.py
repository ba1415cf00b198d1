"""Describes a plan for a checkpoint, and compares a plan with the description in an earlier checkpoint."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from gymnasium import Space
from gymnasium.spaces import Dict

from paceline.core.arguments import for_json
from paceline.core.errors import UsageError
from paceline.core.nesting import dotted
from paceline.envs.multiagent.game import AgentSpaces
from paceline.envs.multiagent.lineup import GameCodec
from paceline.envs.nested_spaces import leaves, path_name
from paceline.envs.remote import REMOTE_ID, SERVER_KEYS
from paceline.envs.space_files import describe_space, rebuild_space
from paceline.platform.config.schema import network_difference
from paceline.platform.planning.plan import Plan
from paceline.platform.storage.bundles import Bundle
from paceline.platform.storage.migrations import with_parts
from paceline.platform.storage.progress import Progress

SHAPING = {
    "algo.hidden", "algo.activation", "algo.normalize_observations", "algo.normalize_images",
    "algo.normalize_rewards", "algo.bounded_critic", "algo.share_encoder", "env.action_bound",
}  # fmt: skip
"""The settings that `run.init_from` takes from the other run, so that its networks fit."""
INHERITED = (SHAPING - {"algo.hidden", "algo.activation"}) | {
    "algo.precise_observations", "algo.mask_actions", "algo.initial_temperature", "algo.noisy_epsilon",
    "algo.critic_only", "algo.self_play", "env.leave_out", "env.allow_running_statistics",
    "replay.growth", "actors.colocate",
}  # fmt: skip
"""The settings that a resumed run keeps from its checkpoint, unless the user gives them."""
UNSET: dict[str, object] = {
    "algo.activation": None,
    "algo.convolutions": None,
    "env.action_bound": None,
    "env.leave_out": [],
    "env.allow_running_statistics": False,
}
"""The defaults that stand for no choice, in settings that have no automatic value."""
EVALUATED = (
    "env.id", "env.kwargs", "env.eval_kwargs", "env.wrappers", "env.action_bound", "algo.opponents",
    "algo.limits", "eval.max_steps", "eval.stochastic", "eval.best_by",
)  # fmt: skip
"""The settings that decide what an evaluation measures."""


class Stored(NamedTuple):
    """What an earlier run decides for a plan."""

    spaces: Sequence[Space] = ()
    """The spaces whose order of keys the networks follow."""
    settings: Mapping[str, Any] = {}
    """The values that apply unless the user gives others, by dotted key."""
    algorithm: str | None = None
    """The only algorithm that the settings apply to, or None if they apply to any."""
    resumes: int = 0
    resumed: Mapping[str, Any] = {}
    """All the settings of the checkpoint that is resumed, by dotted key."""
    critic_only: Sequence[str] = ()
    """The parts that stay hidden from the policy, as far as the observation still has them."""

    @classmethod
    def resuming(cls, bundle: Bundle) -> "Stored":
        stored = dotted(stored_settings(bundle))
        # A run with `run.init_from` took its networks' shape from another.
        keys = INHERITED | SHAPING if stored.get("run.init_from") else INHERITED
        settings = {key: stored[key] for key in keys & stored.keys()}
        resumes = Progress(**bundle.manifest["progress"]).resumes + 1
        return cls(stored_spaces(bundle), settings, None, resumes, stored)

    @classmethod
    def starting_from(cls, bundle: Bundle) -> "Stored":
        stored = dotted(stored_settings(bundle))
        settings = {key: stored[key] for key in SHAPING & stored.keys()}
        return cls(
            stored_spaces(bundle), settings, stored["algo.name"], critic_only=stored["algo.critic_only"]
        )


def describe_plan(plan: Plan) -> dict[str, Any]:
    """Returns the part of a checkpoint's manifest that says what it was trained on, and how."""
    spaces = [describe_space(space) for space in plan.spaces]
    task = {name: value for name, value in asdict(plan.task).items() if name != "agents"}  # It may vary.
    agents = {"agents": codec.policy_of} if isinstance(codec := plan.codec, GameCodec) else {}
    settings = {"config": plan.settings(), "given": sorted(plan.given)}
    return _as_stored({**settings, "task": task, "spaces": spaces, **agents})


def _as_stored(value: Any) -> Any:
    return json.loads(json.dumps(for_json(value), default=str))


def stored_settings(bundle: Bundle) -> dict[str, Any]:
    """Returns the settings that the bundle was trained with."""
    return bundle.manifest["config"]


def stored_spaces(bundle: Bundle) -> list[Space]:
    """Returns the observation space and the action space, or nothing if the bundle lacks them."""
    both = [rebuild_space(space) for space in bundle.manifest["spaces"]]
    is_game = "agents" in bundle.manifest
    return [AgentSpaces(list(own.items())) if is_game and isinstance(own, Dict) else own for own in both]


def changed_settings(bundle: Bundle, plan: Plan) -> dict[str, tuple[object, object]]:
    """Returns the saved and the present value of each setting that differs."""
    saved, present = dotted(stored_settings(bundle)), dotted(_as_stored(plan.settings()))
    return {key: (saved[key], value) for key, value in present.items() if saved.get(key, value) != value}


def without_address(settings: dict[str, Any]) -> dict[str, Any]:
    """Leaves out the `env.kwargs` of `env=remote` that only say how calls are taken."""
    if (env := settings["env"])["id"] != REMOTE_ID:
        return settings
    kwargs = {key: value for key, value in env["kwargs"].items() if key not in SERVER_KEYS}
    return settings | {"env": env | {"kwargs": kwargs}}


def changed_evaluation(best: Bundle, plan: Plan) -> str | None:
    """Returns a setting that makes the plan's evaluations measure something else than `best`'s did."""
    saved, present = (without_address(own) for own in (stored_settings(best), _as_stored(plan.settings())))
    for group, name in (key.split(".") for key in EVALUATED):
        if saved[group].get(name, present[group][name]) != present[group][name]:
            return f"{group}.{name}"
    return None


def check_compatible(bundle: Bundle, plan: Plan, remedy: str) -> None:
    """Checks that the saved networks fit a plan that was resolved with the bundle's spaces.

    The message of the `UsageError` ends with `remedy`.
    """
    spaces = stored_spaces(bundle)
    saved, present = stored_settings(bundle)["algo"], _as_stored(plan.settings()["algo"])
    if name := network_difference(saved, present):
        raise UsageError(f"The checkpoint has algo.{name}={saved[name]}, not {present[name]}. {remedy}")
    parts = [with_parts(bundle.manifest["task"], plan.task.parts)["parts"], plan.task.parts]
    actions = [[path_name(path, "") for path, _ in leaves(own[1])] for own in (spaces, plan.spaces) if own]
    if "agents" in bundle.manifest:  # A game may have other agents than it was trained with.
        actions = []
    new = [name for name in parts[1] if name not in parts[0] and parts[0].keys() <= parts[1].keys()]
    if not bundle.manifest["task"]["tables"]:
        new += [plan.task.tables[field].name for field in plan.task.sets if field in plan.task.varying]
    if new:
        raise UsageError(
            f"The checkpoint was trained without the observation's {', '.join(new)}. Name such parts in "
            f"env.leave_out, or learn from them in a new run with run.init_from. {remedy}"
        )
    same_task = bundle.manifest["task"].items() <= _as_stored(asdict(plan.task)).items()
    if not same_task or actions[:1] != actions[-1:]:
        raise UsageError(
            f"The checkpoint is for other observations or actions "
            f"(env.id={bundle.manifest['config']['env']['id']}) than these env settings give. {remedy}"
        )
