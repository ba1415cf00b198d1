"""One episode of one game: its returns, and the moves whose outcomes are still to come."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import gymnasium as gym

from paceline.envs.multiagent.game import LATE_REWARDS, OUTCOMES, STATE_KEY, Outcome
from paceline.envs.statistics import statistics_in

Result = tuple[float, bool, bool]
"""A move's reward, and whether the agent's episode then terminated or was truncated."""


class Played(NamedTuple):
    """What one step of a game showed, beside its rewards."""

    aside: dict[str, Any]
    """The observations of the agents that have moved, and do not move next."""
    over: bool
    info: dict[str, Any]
    paid_late: bool
    """Whether the step paid an agent that was not in the game."""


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

    def play(self, game: gym.Env, actions: dict[str, Any]) -> Played:
        """Takes one step of the game."""
        seen, _, terminated, truncated, info = game.step(actions)
        outcomes, late = info.pop(OUTCOMES), info.pop(LATE_REWARDS)
        if truncated:  # A wrapper has ended the game.
            outcomes = {agent: own._replace(truncated=True, moves=False) for agent, own in outcomes.items()}
        return Played(self._record(seen, outcomes, late), terminated or truncated, info, bool(late))

    def lead_of(self, agent: str) -> int:
        """Returns 1 if the agent's return is above all others, 0 if it shares the highest, or else -1."""
        own = self.returns.get(agent, 0.0)
        best = max((total for other, total in self.returns.items() if other != agent), default=0.0)
        return 0 if math.isclose(own, best, abs_tol=1e-9) else 1 if own > best else -1

    def _record(
        self, seen: dict[str, Any], outcomes: dict[str, Outcome], late: dict[str, float]
    ) -> dict[str, Any]:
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
