"""Chooses the algorithm for `algo=auto`, by the actions and by what the other settings ask for."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from paceline.core.nesting import merged
from paceline.envs.actions import lacks_bounds
from paceline.envs.multiagent.game import AgentSpaces
from paceline.envs.nested_spaces import leaves
from paceline.platform.config.schema import algorithms
from paceline.platform.config.validation import keys_lacked_by
from paceline.platform.planning.pairings import Unsuitable
from paceline.platform.planning.plan import Plan

# docs/results.md has the measurements that put SAC first.
FOR_CONTINUOUS, FOR_ANY = ("sac", "td3", "flashsac", "td7"), ("ppo", "a3c")
ACTIONS = {
    "discrete": "the action is one discrete choice",
    "multi-discrete": "the action is several discrete choices",
    "continuous": "the actions are continuous",
    "mixed": "the action has discrete and continuous parts",
}


def preference(actions: Space) -> tuple[str, ...]:
    """Returns the algorithms in the order in which they are tried. Rounding integers is the last resort."""
    if _are_real(actions):  # The algorithms for continuous actions would have to guess a missing bound.
        return (*FOR_ANY, *FOR_CONTINUOUS) if lacks_bounds(actions) else (*FOR_CONTINUOUS, *FOR_ANY)
    agents = actions.values() if isinstance(actions, AgentSpaces) else [actions]
    is_single = all(sum(math.prod(part.shape or ()) for _, part in leaves(own)) == 1 for own in agents)
    return *(["rainbow"] if is_single else []), *FOR_ANY, *FOR_CONTINUOUS


def plan_with_choice(
    given: dict[str, Any], actions: Space, earlier: str, resolve: Callable[[dict[str, Any]], Plan]
) -> Plan:
    """Returns the plan of the first algorithm that takes the actions, the settings and their pairings.

    `earlier` is the algorithm of a run that this one goes on from, which comes first if it is built in.
    """
    known, passed_over, refusals = algorithms(), list[str](), list[Unsuitable]()
    for name in dict.fromkeys(name for name in (earlier, *preference(actions), *known) if name in known):
        if lacked := keys_lacked_by(known[name], given.get("algo", {})):
            passed_over.append(f"{name} has no algo.{lacked[0]}")
            continue
        try:
            plan = resolve(merged(given, {"algo": {"name": name}}))
        except Unsuitable as refusal:
            refusals.append(refusal)
            passed_over += [f"{name} cannot combine {refusal.row.pair}"] if refusal.row else []
            continue
        why = ["the earlier run has it" if name == earlier else _describe_actions(plan), *passed_over[:1]]
        return replace(plan, values=given, choice=f"algo=auto chose {name}, because {', and '.join(why)}.")
    # An algorithm that takes the actions has more to say than one that does not.
    raise max(refusals, key=lambda refusal: bool(refusal.row))


def _describe_actions(plan: Plan) -> str:
    kinds = {task.action_kind for task in plan.task.members.values() or [plan.task]}
    if len(kinds) > 1:
        return "the agents have different kinds of action"
    if kinds == {"continuous"} and not _are_real(plan.spaces[1]):
        return "the actions can be rounded from continuous ones"
    return "the actions have no bounds" if plan.task.unbounded else ACTIONS[kinds.pop()]


def _are_real(actions: Space) -> bool:
    return all(isinstance(p, spaces.Box) and np.issubdtype(p.dtype, np.floating) for _, p in leaves(actions))
