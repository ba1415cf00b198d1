"""Lets several policies pass through the platform as if they were one.

A team's observation has the fields of every member, named `member/field`, and `ROLE`. A row fills only its
own member's. Its action is a vector of floats that is wide enough for any member's, and with memory all share
one `PREVIOUS`. Its weights are named `member/name`.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from paceline.core.algorithm import Algorithm
from paceline.core.data import Drawn, Observations, Weights, observation_names, select
from paceline.core.errors import UsageError
from paceline.core.nesting import joined, under
from paceline.core.pool import PoolPolicy, decide_apart
from paceline.core.protocols import Decision, Explorer, Policy, PolicyState
from paceline.core.task import PREVIOUS, ROLE, Field, Task

ROLE_FIELD = Field((2,), "float32")
Value = TypeVar("Value")


def team_task(members: dict[str, Task]) -> Task:
    first = next(iter(members.values()))
    fields = joined({name: task.fields for name, task in members.items()})
    width = max(math.prod(task.action_shape) for task in members.values())
    fields[ROLE] = ROLE_FIELD
    return Task(fields, width, False, first.frame_stack, members=members)


def member_fields(name: str, observation: dict[str, Value]) -> dict[str, Value]:
    """Turns a team's observation into that of one member."""
    return under(name, observation) | ({PREVIOUS: observation[PREVIOUS]} if PREVIOUS in observation else {})


def member_actions(actions: Any, task: Task, as_integers: Callable[[Any], Any] = np.int64) -> Any:
    """Turns a team's actions [..., width], as arrays or tensors, into those of the member with this task."""
    own = actions[..., : math.prod(task.action_shape)].reshape(*actions.shape[:-1], *task.action_shape)
    return as_integers(own) if task.discrete else own


def as_member(data: Any, name: str, task: Task, as_integers: Callable[[Any], Any] = np.int64) -> Any:
    """Turns the observations and actions of a team's training data into those of one member."""
    seen = {side: member_fields(name, getattr(data, side)) for side in observation_names(data)}
    return data._replace(action=member_actions(data.action, task, as_integers), **seen)


def policy_for(algo: Algorithm, task: Task) -> Policy:
    make = partial(_newest_policy, algo, task)
    return PoolPolicy(make) if algo.has_pool and ROLE in task.fields else make()


def _newest_policy(algo: Algorithm, task: Task) -> Policy:
    if task.members:
        return TeamPolicy(task, partial(_newest_policy, algo))
    if not isinstance(policy := algo.make_policy(task), Policy):
        raise UsageError(
            f"{type(algo).__name__}.make_policy returned an object of class {type(policy).__name__}. "
            "Return a subclass of kit.TorchPolicy, with `best_action` and `explore`."
        )
    return policy


class TeamPolicy(Policy):
    """Hands each row to its member's policy."""

    def __init__(self, task: Task, make: Callable[[Task], Policy]) -> None:
        self._task, self._names = task, list(task.members)
        self._members = [make(own) for own in task.members.values()]

    def load(self, weights: Weights) -> None:
        for name, policy in zip(self._names, self._members, strict=True):
            policy.load(weights._replace(arrays=under(name, weights.arrays)))

    def initial_state(self, envs: int) -> PolicyState:
        """All members share the largest of their states, and each must give it back at that size."""
        states = (policy.initial_state(envs) for policy in self._members)
        return max(states, key=lambda state: sum(array.size for array in state.values()))

    def decide(
        self, observation: Observations, state: PolicyState, first: np.ndarray, explorer: Explorer | None
    ) -> Decision:
        members = observation[ROLE][:, -2].astype(int)
        return decide_apart(members, self._decide_as, observation, state, first, explorer)

    def _decide_as(self, member: int, observation: Observations, *others: Any) -> Decision:
        own = self._members[member].decide(member_fields(self._names[member], observation), *others)
        chosen = own.action.reshape(len(own.action), -1)
        action = np.zeros((len(chosen), self._task.actions), np.float32)
        action[:, : chosen.shape[1]] = chosen
        return own._replace(action=action)

    def prioritize(self, batch: Drawn) -> np.ndarray:
        priorities = np.full(len(batch.reward), np.nan)
        for index, (name, task) in enumerate(self._task.members.items()):
            if len(rows := np.flatnonzero(batch.observation[ROLE][:, -2] == index)):
                own = as_member(select(batch, rows), name, task)
                priorities[rows] = self._members[index].prioritize(own)
        return priorities
