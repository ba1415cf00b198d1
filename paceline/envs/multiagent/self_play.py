"""A vector of games in which one policy meets itself, and its pool of earlier weights in every seat."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium as gym
import numpy as np

from paceline.core.data import Observations, State
from paceline.core.pool import POOL_SIZE, TURNS
from paceline.core.random_policy import RandomPolicy
from paceline.core.reports import Episode
from paceline.core.task import ROLE
from paceline.envs.multiagent.lineup import GameCodec
from paceline.envs.multiagent.match import Match
from paceline.envs.multiagent.vector import LoopedGames
from paceline.envs.vector import Step

POOL_SHARE = 0.25
"""The share of training's games that are played against the pool."""
RECENCY = 0.05
"""The weight of one game in the running mean of an opponent's results."""
LEAST_WEIGHT = 0.01  # An opponent that is always beaten may stop being so, which only a game can show.


class Matchmaker:
    """Draws an opponent in proportion to the square of its recent score, as AlphaStar does."""

    def __init__(self, games_in_a_row: int) -> None:
        """Games that share their opponent also share its passes through the network."""
        self.scores = [0.5] * POOL_SIZE
        """Each opponent's mean score, in which its win counts 1 and a draw a half."""
        self.opponent, self.drawn, self._games_in_a_row = 1, 0, games_in_a_row

    def draw(self, rng: np.random.Generator) -> int:
        """Returns the number of an opponent, from 1."""
        if self.drawn % self._games_in_a_row == 0:
            weights = np.square(self.scores) + LEAST_WEIGHT
            self.opponent = 1 + int(rng.choice(POOL_SIZE, p=weights / weights.sum()))
        self.drawn += 1
        return self.opponent

    def record(self, opponent: int, lead: int) -> None:
        """`lead` is 1 if the policy won, 0 for a draw, and -1 if the opponent won."""
        self.scores[opponent - 1] += RECENCY * ((1 - lead) / 2 - self.scores[opponent - 1])


@dataclass
class Pairing:
    """Who plays one episode of a game."""

    rng: np.random.Generator
    seat: str
    """The agent that is always the policy's, and never moves at random. The others are its rivals."""
    opponent: int = 0
    """The number of the pool's member that plays the rivals, or 0 if the policy plays them too."""
    moves: int = 0
    """The number of steps in which a rival has moved."""
    spoiled: list[str] = field(default_factory=list)
    """The agents whose latest move was a random one, or has met one."""

    def is_pools(self, agent: str) -> bool:
        return bool(self.opponent) and agent != self.seat


class SelfPlay(LoopedGames):
    """Seats the pool, and has the rivals make their n-th move at random with a chance of 1 in n + 1.

    Without those moves, the policy would know only the positions that it likes, and an evaluation would play
    the same few games over and over. A move that gets a random reply is not learned from, or the policy would
    set traps that good play punishes.
    """

    def __init__(self, envs: Sequence[gym.Env], codec: GameCodec, scoring: bool) -> None:
        """When `scoring`, every game is against the pool, whose members and seats take equal turns."""
        super().__init__(envs, codec)
        self._scoring, self._task = scoring, codec.task(1)
        self._matchmaker = Matchmaker(len(envs))
        self._pairings: dict[int, Pairing] = {}

    def reset(self, seeds: Sequence[int]) -> Observations:
        self._seeds = list(seeds[:: len(self._seats)])
        return super().reset(seeds)

    def _begin(self, index: int, turn: int, pays_late: bool, seed: int | None = None) -> Match:
        # Each episode has its own generator, so that two candidates meet the same random moves.
        rng, agents = np.random.default_rng([self._seeds[index], turn]), self.codec.agents
        if self._scoring:
            rounds, seat = divmod((turn - index) * len(self.envs) + index, len(agents))
            opponent = 1 + rounds % TURNS
        else:
            seat = int(rng.integers(len(agents)))
            opponent = self._matchmaker.draw(rng) if rng.random() < POOL_SHARE else 0
        self._pairings[index] = Pairing(rng, agents[seat], opponent)
        return super()._begin(index, turn, pays_late, seed)

    def step(self, actions: np.ndarray, give_up: np.ndarray) -> Step:
        actions, pairings = actions.copy(), self._pairings.values()
        for index, pairing in self._pairings.items():
            seen = self._matches[index].seen
            pairing.spoiled = [agent for agent in pairing.spoiled if agent not in seen]
            if rows := self._rivals_rows(index, seen):
                pairing.moves += 1
                if pairing.rng.random() < 1 / (pairing.moves + 1):
                    actions[rows] = self._random_moves(rows, pairing.rng).reshape(actions[rows].shape)
                    open_moves = self._matches[index].open_moves
                    pairing.spoiled = [agent for agent in self._seats if agent in seen or agent in open_moves]
        self.trained = np.array([not own.is_pools(agent) for own in pairings for agent in self._seats])
        spoiled = self._columns_of([own.spoiled for own in pairings])
        step = super().step(actions, give_up)
        return step if self._scoring else step._replace(resetting=step.resetting | spoiled)

    def _random_moves(self, rows: list[int], rng: np.random.Generator) -> np.ndarray:
        seen = {name: values[rows] for name, values in self._latest.items()}
        return RandomPolicy(self._task, rng).decide(seen, {}, np.ones(len(rows), bool), None).action

    def _rivals_rows(self, index: int, seen: dict[str, Any]) -> list[int]:
        """Returns the rows of one game's rivals that are in `seen`."""
        own, start = self._pairings[index].seat, index * len(self._seats)
        return [start + seat for agent, seat in self._seats.items() if agent in seen and agent != own]

    def _encode(self, games: list[dict[str, Any]]) -> Observations:
        encoded = super()._encode(games)
        for index, pairing in self._pairings.items():
            for row in self._rivals_rows(index, games[index]) if pairing.opponent else ():
                encoded[ROLE][row, -1] = pairing.opponent
        return encoded

    def _episode(self, index: int, info: dict[str, Any]) -> Episode:
        pairing, match = self._pairings[index], self._matches[index]
        if not pairing.opponent:
            return super()._episode(index, info)
        lead = match.lead_of(pairing.seat)
        if not self._scoring:
            self._matchmaker.record(pairing.opponent, lead)
        episode = super()._episode(index, info)
        outcome = {"pool.wins": float(lead > 0), "pool.losses": float(lead < 0)}
        return replace(episode, stats=outcome | episode.stats)

    def _is_scored(self, index: int, agent: str) -> bool:
        return not self._pairings[index].is_pools(agent)

    def state(self) -> State:
        pairings = [vars(own) | {"rng": own.rng.bit_generator.state} for own in self._pairings.values()]
        drawing = vars(self._matchmaker) | {"scores": list(self._matchmaker.scores)}
        return super().state() | {"seeds": self._seeds, "pairings": pairings, "matchmaker": drawing}

    def restore(self, state: State, replayed: list[dict[str, Any]]) -> Observations:
        self._seeds = state["seeds"]
        vars(self._matchmaker).update(state["matchmaker"])
        for index, saved in enumerate(state["pairings"]):
            self._pairings[index] = pairing = Pairing(**saved | {"rng": np.random.default_rng(0)})
            pairing.rng.bit_generator.state = saved["rng"]
        return super().restore(state, replayed)
