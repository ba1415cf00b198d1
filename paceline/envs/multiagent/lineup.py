"""Decides which policy plays each agent, and encodes a game's agents as the rows of one batch."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from paceline.core.data import Observations
from paceline.core.errors import UsageError
from paceline.core.pool import TURNS
from paceline.core.task import JOINT, ROLE, Field, Task
from paceline.core.teams import ROLE_FIELD, member_actions, team_task
from paceline.envs.multiagent.game import STATE_KEY, AgentSpaces
from paceline.envs.spaces import Bounds, Codec, Reading

SHARED = "shared"


def assign_policies(observed: AgentSpaces, acted: AgentSpaces, patterns: Mapping[str, str]) -> dict[str, str]:
    """Returns the name of each agent's policy. The first pattern that matches an agent takes it."""
    kinds: dict[str, list[str]] = {}
    for agent in acted:
        alike = (
            other for other in kinds if (observed[other], acted[other]) == (observed[agent], acted[agent])
        )
        kinds.setdefault(next(alike, agent), []).append(agent)
    if not patterns:
        names = [SHARED] if len(kinds) == 1 else _names_of(list(kinds.values()))
        chosen = {agent: name for name, agents in zip(names, kinds.values(), strict=True) for agent in agents}
        return {agent: chosen[agent] for agent in acted}

    chosen = {a: next((n for n, pattern in patterns.items() if fnmatchcase(a, pattern)), "") for a in acted}
    everyone = f"The agents are {', '.join(acted)}."
    if left := [agent for agent, name in chosen.items() if not name]:
        raise UsageError(f"No pattern in algo.policies matches {left[0]}. Add one that does. {everyone}")
    for name, pattern in patterns.items():
        firsts = [own[0] for agents in kinds.values() if (own := [a for a in agents if chosen[a] == name])]
        if not re.fullmatch(r"(?!pool\d+$)[\w-]+", name):
            raise UsageError(f"algo.policies cannot have the name {name!r}. Use a plain word.")
        if not firsts:
            raise UsageError(f"algo.policies.{name}={pattern} takes no agent. Correct it. {everyone}")
        if len(firsts) > 1:
            raise UsageError(
                f"{firsts[0]} and {firsts[1]} differ in their spaces, and cannot share the policy '{name}'. "
                "Give each kind of agent its own in algo.policies."
            )
    return chosen


def _names_of(groups: list[list[str]]) -> list[str]:
    """Names each group after its first agent, without that agent's number if the names then still differ."""
    stems = [re.sub(r"[\W_\d]+$", "", agents[0]) for agents in groups]
    distinct = all(stems) and len(set(stems)) == len(stems)
    return [
        re.sub(r"[^\w-]+", "-", name) for name in (stems if distinct else [agents[0] for agents in groups])
    ]


class GameCodec:
    """Does for a game what `Codec` does for a single agent. Each possible agent has a row."""

    def __init__(
        self,
        observed: AgentSpaces,
        acted: AgentSpaces,
        integer_choices: float,
        patterns: Mapping[str, str],
        opponents: str | None,
        reading: Reading,
        self_play: bool = False,
    ) -> None:
        self.policy_of = assign_policies(observed, acted, patterns)
        self.agents = list(self.policy_of)
        firsts = {name: agent for agent, name in reversed(self.policy_of.items())}
        self.codecs = {
            name: Codec(observed[firsts[name]], acted[firsts[name]], integer_choices, reading)
            for name in sorted(firsts)
        }
        self.unread = {name: part for codec in self.codecs.values() for name, part in codec.unread.items()}
        self.trained = np.array([not (opponents and fnmatchcase(agent, opponents)) for agent in self.agents])
        trained_policies = {self.policy_of[agent] for agent in np.array(self.agents)[self.trained]}
        if opponents and (self.trained.all() or trained_policies != self.codecs.keys()):
            raise UsageError(
                f"algo.opponents={opponents} must match some agents, and leave every policy one to train. "
                f"The agents are {', '.join(self.agents)}."
            )
        self._is_team = len(self.codecs) > 1 or bool(opponents)
        self._role = {ROLE: ROLE_FIELD} if self_play else {}
        state = observed.spaces.get(STATE_KEY)
        self._joint = {} if state is None else {JOINT: Field(state.shape or (), reading.float_type(state))}
        self._tasks = self._member_tasks(1)
        self._fields, names = self.task(1).fields, list(self.codecs)
        self._policy_index = np.array([names.index(name) for name in self.policy_of.values()])

    def task(self, frame_stack: int) -> Task:
        members = self._member_tasks(frame_stack)
        task = team_task(members) if self._is_team else next(iter(members.values()))
        return replace(task, fields=task.fields | self._role, agents=len(self.agents))

    def bounds(self) -> Bounds:
        """Returns the declared bounds of a lone policy's fields. A team's rows hold zeros outside them."""
        low, high = (
            {name: np.full(f.shape, x) for name, f in self._fields.items()} for x in (-np.inf, np.inf)
        )
        own = Bounds({}, {}) if self._is_team else next(iter(self.codecs.values())).bounds()
        return Bounds(low | own.low, high | own.high)

    def check_rounding(self) -> None:
        for codec in self.codecs.values():
            codec.check_rounding()

    def encode(self, games: Sequence[Mapping[str, Any]], turns: Sequence[int]) -> Observations:
        """Encodes one observation of each game. Absent agents get zeros, and `turns` choose the opponents."""
        rows = len(games) * len(self.agents)
        encoded = {name: np.zeros((rows, *field.shape), field.dtype) for name, field in self._fields.items()}
        present = [
            (index * len(self.agents) + seat, self.policy_of[agent], game, game[agent])
            for index, game in enumerate(games)
            for seat, agent in enumerate(self.agents)
            if agent in game
        ]
        for name, codec in self.codecs.items():
            if own := [entry for entry in present if entry[1] == name]:
                fields = codec.encode_each([codec.split(seen) for *_, seen in own])
                fields |= {JOINT: np.array([game[STATE_KEY] for _, _, game, _ in own])} if self._joint else {}
                for key, values in fields.items():
                    encoded[f"{name}/{key}" if self._is_team else key][[entry[0] for entry in own]] = values
        if self._is_team:
            encoded[ROLE][:, 0] = np.tile(self._policy_index, len(games))
            encoded[ROLE][:, 1] = np.outer(np.mod(turns, TURNS) + 1, ~self.trained).ravel()
        return encoded

    def decode(self, actions: np.ndarray) -> list[dict[str, Any]]:
        """Returns the actions of every possible agent, for each game."""
        by_game = actions.reshape(-1, len(self.agents), *actions.shape[1:])
        columns = []
        for seat, name in enumerate(self.policy_of.values()):
            own = member_actions(by_game[:, seat], self._tasks[name]) if self._is_team else by_game[:, seat]
            columns.append(self.codecs[name].actions.decode_each(own))
        return [dict(zip(self.agents, row, strict=True)) for row in zip(*columns, strict=True)]

    def _member_tasks(self, frame_stack: int) -> dict[str, Task]:
        tasks = {name: codec.task(frame_stack) for name, codec in self.codecs.items()}
        return {name: replace(task, fields=task.fields | self._joint) for name, task in tasks.items()}
