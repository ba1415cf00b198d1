"""Lets several policies, and earlier versions of them, pass through the platform as if they were one.

A team's observation has the fields of every member, named `member/field`, and `ROLE`. A row fills only its
own member's. Its action is a vector of floats that is wide enough for any member's, and with memory all share
one `PREVIOUS`. Its weights are named `member/name`, and those in the pool `pool0/member/name` and so on.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from paceline.core.algorithm import Algorithm
from paceline.core.data import Drawn, Observations, Weights, observation_names, select
from paceline.core.errors import UsageError
from paceline.core.protocols import Decision, Explorer, Policy, PolicyState
from paceline.core.task import PREVIOUS, ROLE, Field, Task

POOL_SIZE = 8
TURNS = math.lcm(*range(1, POOL_SIZE + 1))  # A pool of any size is back at its start after these.
Value = TypeVar("Value")


def team_task(members: dict[str, Task]) -> Task:
    first = next(iter(members.values()))
    fields = joined({name: task.fields for name, task in members.items()})
    width = max(math.prod(task.action_shape) for task in members.values())
    fields[ROLE] = Field((2,), "float32")
    return Task(fields, width, False, first.frame_stack, members=members)


def under(prefix: str, named: dict[str, Value]) -> dict[str, Value]:
    """Returns the entries whose names begin with `prefix/`, without that beginning."""
    start = f"{prefix}/"
    return {name.removeprefix(start): value for name, value in named.items() if name.startswith(start)}


def joined(parts: dict[str, dict[str, Value]]) -> dict[str, Value]:
    """Returns the entries of all the parts, each named `part/name`. `under` takes one part out again."""
    return {f"{part}/{name}": value for part, named in parts.items() for name, value in named.items()}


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
    if task.members:
        return TeamPolicy(task, partial(policy_for, algo))
    if not isinstance(policy := algo.make_policy(task), Policy):
        raise UsageError(
            f"{type(algo).__name__}.make_policy returned an object of class {type(policy).__name__}. "
            "Return a subclass of kit.TorchPolicy, with `best_action` and `explore`."
        )
    return policy


class TeamPolicy(Policy):
    """Hands each row to its member's policy. An opponent takes the pool's next weights in each episode."""

    def __init__(self, task: Task, make: Callable[[Task], Policy]) -> None:
        self._task, self._make, self._names = task, make, list(task.members)
        self._current = self._make_members()
        self._pool: list[list[Policy]] = []

    def load(self, weights: Weights) -> None:
        pool = [arrays for i in range(POOL_SIZE) if (arrays := under(f"pool{i}", weights.arrays))]
        self._pool = (self._pool + [self._make_members() for _ in pool[len(self._pool) :]])[: len(pool)]
        for policies, arrays in zip([self._current, *self._pool], [weights.arrays, *pool], strict=True):
            for name, policy in zip(self._names, policies, strict=True):
                policy.load(weights._replace(arrays=under(name, arrays)))

    def initial_state(self, envs: int) -> PolicyState:
        return self._current[0].initial_state(envs)  # Every member's memory has the same size.

    def decide(
        self, observation: Observations, state: PolicyState, first: np.ndarray, explorer: Explorer | None
    ) -> Decision:
        member, turn = observation[ROLE][:, -2:].astype(int).T
        version = (turn > 0) * (1 + turn % len(self._pool)) if self._pool else 0 * member
        whole = Decision(np.zeros((len(first), self._task.actions), np.float32), {}, {})
        for which, index in np.unique(np.column_stack([version, member]), axis=0).tolist():
            rows = np.flatnonzero((version == which) & (member == index))
            seen = select(member_fields(self._names[index], observation), rows)
            own = explorer and explorer._replace(ranks=explorer.ranks[rows])
            part = [self._current, *self._pool][which][index].decide(
                seen, select(state, rows), first[rows], own
            )
            chosen = part.action.reshape(len(rows), -1)
            whole.action[rows, : chosen.shape[1]] = chosen
            for arrays, given in ((whole.extras, part.extras), (whole.state, part.state)):
                for name, values in given.items():
                    blank = np.zeros((len(first), *values.shape[1:]), values.dtype)
                    arrays.setdefault(name, blank)[rows] = values
        return whole

    def prioritize(self, batch: Drawn) -> np.ndarray:
        priorities = np.full(len(batch.reward), np.nan)
        for index, (name, task) in enumerate(self._task.members.items()):
            if len(rows := np.flatnonzero(batch.observation[ROLE][:, -2] == index)):
                own = as_member(select(batch, rows), name, task)
                priorities[rows] = self._current[index].prioritize(own)
        return priorities

    def _make_members(self) -> list[Policy]:
        return [self._make(task) for task in self._task.members.values()]
