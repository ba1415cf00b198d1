"""Describes a plan for a checkpoint, and compares a plan with the description in an earlier checkpoint."""

import json
from collections.abc import Set
from dataclasses import asdict, replace
from typing import Any

from paceline.core.arguments import for_json
from paceline.core.errors import UsageError
from paceline.core.nesting import dotted, merged
from paceline.envs.multiagent.lineup import GameCodec
from paceline.envs.space_files import describe_space
from paceline.platform.config.schema import network_difference, with_first_revision
from paceline.platform.planning.plan import Plan
from paceline.platform.storage.bundles import Bundle

INHERITED = {
    "algo.revision", "algo.normalize_observations", "algo.normalize_rewards", "algo.initial_temperature",
    "algo.noisy_epsilon", "replay.growth",
}  # fmt: skip
"""The settings whose automatic values differ between releases."""
SHAPING = {
    "algo.hidden", "algo.activation", "algo.revision", "algo.normalize_observations",
    "algo.normalize_rewards",
}  # fmt: skip
"""The settings that `run.init_from` takes from the other run, so that its networks fit."""
EVALUATED = (
    "env.id", "env.kwargs", "env.eval_kwargs", "env.wrappers", "algo.opponents",
    "eval.max_steps", "eval.stochastic", "eval.best_by",
)  # fmt: skip
"""The settings that decide what an evaluation measures."""
LATER_EVALUATION_KEYS = {"eval": {"stochastic": False, "best_by": "return"}}


def describe_plan(plan: Plan) -> dict[str, Any]:
    """Returns the part of a checkpoint's manifest that says what it was trained on, and how."""
    spaces = [describe_space(space) for space in plan.spaces]
    task = {name: value for name, value in asdict(plan.task).items() if name != "agents"}  # It may vary.
    agents = {"agents": codec.policy_of} if isinstance(codec := plan.codec, GameCodec) else {}
    return _as_stored({"config": plan.settings(), "task": task, "spaces": spaces, **agents})


def _as_stored(value: Any) -> Any:
    return json.loads(json.dumps(for_json(value), default=str))


def stored_settings(bundle: Bundle) -> dict[str, Any]:
    """Returns the settings that the bundle was trained with, including those that its release lacked."""
    return merged({"replay": {"growth": 1.0}}, with_first_revision(bundle.manifest["config"]))


def inherit_settings(bundle: Bundle, plan: Plan, keys: Set[str] = INHERITED) -> None:
    """Gives a run the bundle's values of these settings, unless the user gave others."""
    stored = dotted(stored_settings(bundle))
    if stored.get("run.init_from"):  # That run took the shape of its networks from another.
        keys = keys | SHAPING
    present = dotted(asdict(plan.config))
    given = plan.given - ({"algo.activation"} if present.get("algo.activation") is None else set())
    for key in (keys & stored.keys() & present.keys()) - given:
        group, name = key.split(".")
        setattr(getattr(plan.config, group), name, stored[key])
    plan.task = replace(plan.task, revision=plan.config.algo.revision)


def changed_settings(bundle: Bundle, plan: Plan) -> dict[str, tuple[object, object]]:
    """Returns the saved and the present value of each setting that differs."""
    saved, present = dotted(stored_settings(bundle)), dotted(_as_stored(plan.settings()))
    return {key: (saved[key], value) for key, value in present.items() if saved.get(key, value) != value}


def changed_evaluation(best: Bundle, plan: Plan) -> str | None:
    """Returns a setting that makes the plan's evaluations measure something else than `best`'s did."""
    saved, present = merged(LATER_EVALUATION_KEYS, stored_settings(best)), _as_stored(plan.settings())
    for group, name in (key.split(".") for key in EVALUATED):
        if saved[group].get(name, present[group][name]) != present[group][name]:
            return f"{group}.{name}"
    return None


def check_compatible(bundle: Bundle, plan: Plan, remedy: str) -> None:
    """Raises `UsageError`, with `remedy` at the end of its message, if the saved networks do not fit."""
    saved, present = stored_settings(bundle)["algo"], _as_stored(plan.settings()["algo"])
    if name := network_difference(saved, present):
        raise UsageError(f"The checkpoint has algo.{name}={saved[name]}, not {present[name]}. {remedy}")
    if not bundle.manifest["task"].items() <= _as_stored(asdict(plan.task)).items():
        raise UsageError(
            f"The checkpoint is for other observations or actions "
            f"(env.id={bundle.manifest['config']['env']['id']}) than these env settings give. {remedy}"
        )
