"""A vector of games, whose columns are their agents."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import gymnasium as gym
import numpy as np

from paceline.core.data import Observations, State
from paceline.core.reports import Episode, mean_stats
from paceline.envs.multiagent.game import OUTCOMES, STATE_KEY, Outcome
from paceline.envs.multiagent.lineup import GameCodec
from paceline.envs.statistics import statistics_in
from paceline.envs.vector import Step


@dataclass
class _Match:
    """The episode that one game is in."""

    seen: dict[str, Any]
    """The observations of the agents that act next."""
    turn: int
    """A count of episodes, which chooses the opponents' weights."""
    length: int = 0
    returns: dict[str, float] = field(default_factory=dict)
    stats: dict[str, dict[str, float]] = field(default_factory=dict)
    """The numbers in the last `info` of each agent that has left."""

    def record(self, seen: dict[str, Any], outcomes: dict[str, Outcome]) -> None:
        self.length += 1
        for agent, outcome in outcomes.items():
            self.returns[agent] = self.returns.get(agent, 0.0) + (
                outcome.reward if math.isfinite(outcome.reward) else 0
            )
            if outcome.ended:
                self.stats[agent] = statistics_in(outcome.info).numbers
        staying = {STATE_KEY, *(agent for agent, outcome in outcomes.items() if not outcome.ended)}
        self.seen = {key: value for key, value in seen.items() if key in staying}


class LoopedGames:
    """Steps games one after another. The column of an agent that is absent is marked as `resetting`."""

    def __init__(self, envs: Sequence[gym.Env], codec: GameCodec) -> None:
        self.envs, self.codec = envs, codec
        self.trained: np.ndarray | bool = np.tile(codec.trained, len(envs))
        self._seats = {agent: seat for seat, agent in enumerate(codec.agents)}
        self._matches: list[_Match] = []

    def reset(self, seeds: Sequence[int]) -> Observations:
        pairs = enumerate(zip(self.envs, seeds[:: len(self._seats)], strict=True))
        self._matches = [_Match(env.reset(seed=seed)[0], turn) for turn, (env, seed) in pairs]
        return self._encode([match.seen for match in self._matches])

    def step(self, actions: np.ndarray, give_up: np.ndarray) -> Step:
        shape = len(self.envs), len(self._seats)
        results, absent, reached, episodes = np.zeros((*shape, 3)), np.ones(shape, bool), [], []
        broken = give_up.reshape(shape).any(1).ravel()
        for index, (match, action) in enumerate(zip(self._matches, self.codec.decode(actions), strict=True)):
            acted = match.seen
            seen, outcomes, over, info = ({}, {}, True, {}) if broken[index] else self._play(index, action)
            for agent in outcomes.keys() & acted.keys():
                results[index, self._seats[agent]] = outcomes[agent][:3]
                absent[index, self._seats[agent]] = False
            # A game may reuse its arrays, and its reset would then overwrite the last observation.
            reached.append(copy.deepcopy(seen) if over else seen)
            if over:
                episodes.append((index, self._episode(match, info)))
                self._matches[index] = _Match(self.envs[index].reset()[0], match.turn + 1)
        reward, terminated, truncated = results.reshape(-1, 3).T
        last, following = self._encode(reached), [match.seen for match in self._matches]
        same = not episodes and all(a.keys() == b.keys() for a, b in zip(reached, following, strict=True))
        observation = last if same else self._encode(following)
        return Step(last, observation, reward, terminated > 0, truncated > 0, absent.ravel(), {}, episodes)

    def state(self) -> State:
        return {"matches": [vars(match) | {"seen": list(match.seen)} for match in self._matches]}

    def restore(self, state: State, replayed: list[dict[str, Any]]) -> Observations:
        """Goes on from games that were played again up to these observations, and returns them encoded."""
        self._matches = [
            _Match(**saved | {"seen": {key: seen[key] for key in saved["seen"] if key in seen}})
            for saved, seen in zip(state["matches"], replayed, strict=True)
        ]
        return self._encode([match.seen for match in self._matches])

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _encode(self, games: list[dict[str, Any]]) -> Observations:
        return self.codec.encode(games, [match.turn for match in self._matches])

    def _play(
        self, index: int, action: dict[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Outcome], bool, dict[str, Any]]:
        """Returns the observations reached, each agent's outcome, whether the game is over, and its info."""
        match = self._matches[index]
        seen, _, terminated, truncated, info = self.envs[index].step(action)
        seen, outcomes = match.seen | seen, info.pop(OUTCOMES)  # An agent that leaves may get no observation.
        if truncated:  # A wrapper has ended the game.
            outcomes = {agent: outcome._replace(truncated=True) for agent, outcome in outcomes.items()}
        match.record(seen, outcomes)
        return seen, outcomes, terminated or truncated, info

    def _episode(self, match: _Match, info: dict[str, Any]) -> Episode:
        """An episode's return and statistics are means over the trained agents that took part in it."""
        codec = self.codec
        agents = {
            agent: Episode(total, match.length, match.stats.get(agent, {}))
            for agent, total in match.returns.items()
            if codec.trained[self._seats[agent]]
        }
        stats = mean_stats(list(agents.values())) | statistics_in(info).numbers
        for name in codec.codecs if len(codec.codecs) > 1 else ():
            if own := [part.score for agent, part in agents.items() if codec.policy_of[agent] == name]:
                stats[f"return.{name}"] = fmean(own)
        return Episode(fmean(part.score for part in agents.values()) if agents else 0.0, match.length, stats)
