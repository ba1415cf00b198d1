"""One episode of one game: its returns, and the moves whose outcomes are still to come."""

import math
from dataclasses import dataclass, field
from typing import Any

from paceline.envs.multiagent.game import STATE_KEY, Outcome
from paceline.envs.statistics import statistics_in

Result = tuple[float, bool, bool]
"""A move's reward, and whether the agent's episode then terminated or was truncated."""


@dataclass
class Match:
    """Credits each move with all that its agent is paid until it moves again, or until the game ends."""

    seen: dict[str, Any]
    """The observations of the agents that move next."""
    turn: int
    """A count of episodes, which chooses the opponents' weights."""
    pays_late: bool = False
    """Whether the last move of an agent that has left stays open for what it may yet be paid."""
    length: int = 0
    returns: dict[str, float] = field(default_factory=dict)
    stats: dict[str, dict[str, float]] = field(default_factory=dict)
    """The numbers in the last `info` of each agent that has left."""
    open_moves: dict[str, Result] = field(default_factory=dict)
    """The result so far of each move that is not settled."""

    def record(
        self, seen: dict[str, Any], outcomes: dict[str, Outcome], late: dict[str, float]
    ) -> dict[str, Any]:
        """Takes in a step. Returns the observations of the agents that have moved, and do not move next."""
        self.length += 1
        self.open_moves |= {agent: (0.0, False, False) for agent in self.seen if agent != STATE_KEY}
        aside = {}
        for agent, outcome in outcomes.items():
            self._add_to_return(agent, outcome.reward)
            if outcome.ended:
                self.stats[agent] = statistics_in(outcome.info).numbers
            if (move := self.open_moves.get(agent)) and not any(move[1:]):
                self.open_moves[agent] = move[0] + outcome.reward, outcome.terminated, outcome.truncated
                if agent in seen and not outcome.moves:
                    aside[agent] = seen[agent]
        for agent, reward in late.items():
            self._add_to_return(agent, reward)
            if move := self.open_moves.get(agent):
                self.open_moves[agent] = move[0] + reward, *move[1:]
        state = {STATE_KEY: seen[STATE_KEY]} if STATE_KEY in seen else {}
        self.seen = {agent: seen[agent] for agent, outcome in outcomes.items() if outcome.moves} | state
        return aside and aside | state

    def settle(self, over: bool) -> dict[str, Result]:
        """Returns the results that nothing can change any more, and forgets their moves."""
        settled = {
            agent: move
            for agent, move in self.open_moves.items()
            if over or agent in self.seen or (any(move[1:]) and not self.pays_late)
        }
        self.open_moves = {agent: move for agent, move in self.open_moves.items() if agent not in settled}
        return settled

    def _add_to_return(self, agent: str, reward: float) -> None:
        self.returns[agent] = self.returns.get(agent, 0.0) + (reward if math.isfinite(reward) else 0)
