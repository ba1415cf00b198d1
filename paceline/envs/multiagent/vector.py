"""A vector of games, whose columns are their agents."""

from collections.abc import Container, Sequence
from statistics import fmean
from typing import Any

import gymnasium as gym
import numpy as np

from paceline.core.data import Observations, State
from paceline.core.pulse import PULSE
from paceline.core.reports import Episode, mean_stats
from paceline.envs.multiagent.lineup import GameCodec
from paceline.envs.multiagent.match import Match, Result
from paceline.envs.statistics import statistics_in
from paceline.envs.vector import Step, reset_env, where_rows


class LoopedGames:
    """Steps games one after another. A column is `resetting` unless the step settles a move of its agent."""

    def __init__(self, envs: Sequence[gym.Env], codec: GameCodec) -> None:
        self.envs, self.codec = envs, codec
        self.trained: np.ndarray | bool = np.tile(codec.trained, len(envs))
        self._seats = {agent: seat for seat, agent in enumerate(codec.agents)}
        self._matches: list[Match] = []
        self._resting: set[int] = set()
        self._latest: Observations = {}
        """What each agent with an open move observed last, which ends its episode if that is cut short."""
        self._paid_late = False
        """Whether any game has paid an agent that was not in it."""

    def rest(self, index: int) -> None:
        """Stops stepping this game, whose episode must just have ended. Its agents stay absent."""
        self._resting.add(index)
        self._matches[index].seen = {}

    def reset(self, seeds: Sequence[int]) -> Observations:
        # Holding a last move back makes it stale. So after its first episode, which shows whether the game
        # needs that, only a game that has paid late does it.
        self._matches = [self._begin(i, i, True, seeds[i * len(self._seats)]) for i in range(len(self.envs))]
        self._resting = set()
        self._latest = self._encode([match.seen for match in self._matches])
        return dict(self._latest)

    def step(self, actions: np.ndarray, give_up: np.ndarray) -> Step:
        broken = give_up.reshape(len(self.envs), -1).any(axis=1).ravel()
        aside: list[dict[str, Any]] = [{} for _ in self.envs]
        settled: list[dict[str, Result]] = [{} for _ in self.envs]
        episodes = []
        for index, (match, action) in enumerate(zip(self._matches, self.codec.decode(actions), strict=True)):
            if index in self._resting:
                continue
            if broken[index]:
                episodes.append((index, self._episode(index, {})))
                continue
            aside[index], over, info, paid_late = match.play(self.envs[index], action)
            PULSE.beats += 1
            self._paid_late |= paid_late
            settled[index] = match.settle(over)
            if over:
                episodes.append((index, self._episode(index, info)))
        # A game may reuse its arrays, so its last observations are encoded before it is reset.
        if any(aside):
            self._latest = where_rows(self._columns_of(aside), self._encode(aside), self._latest)
        for index, _ in episodes:
            self._matches[index] = self._begin(index, self._matches[index].turn + 1, self._paid_late)
        return self._as_step(settled)._replace(episodes=episodes)

    def _begin(self, index: int, turn: int, pays_late: bool, seed: int | None = None) -> Match:
        return Match(reset_env(self.envs[index], seed)[0], turn, pays_late)

    def _as_step(self, settled: list[dict[str, Result]]) -> Step:
        results = [own.get(agent, (0.0, False, False)) for own in settled for agent in self._seats]
        reward, terminated, truncated = np.array(results, np.float64).T
        ended, movers = terminated + truncated > 0, [match.seen for match in self._matches]
        following = self._encode(movers)
        reached = where_rows(ended, self._latest, following) if ended.any() else following
        waiting = None
        if any(open_moves := [match.open_moves for match in self._matches]):
            waiting = self._columns_of(open_moves)
        self._latest = following if waiting is None else where_rows(waiting, self._latest, following)
        unsettled = ~self._columns_of(settled)
        return Step(reached, following, reward, terminated > 0, truncated > 0, unsettled, {}, waiting=waiting)

    def state(self) -> State:
        matches = [vars(match) | {"seen": list(match.seen)} for match in self._matches]
        held = {"latest": self._latest} if any(match.open_moves for match in self._matches) else {}
        return {"matches": matches, **held, **({"paid_late": True} if self._paid_late else {})}

    def restore(self, state: State, replayed: list[dict[str, Any]]) -> Observations:
        """Goes on from games that were played again up to these observations, and returns them encoded."""
        self._matches = [
            Match(**saved | {"seen": {key: seen[key] for key in saved["seen"] if key in seen}})
            for saved, seen in zip(state["matches"], replayed, strict=True)
        ]
        following = self._encode([match.seen for match in self._matches])
        self._latest, self._paid_late = state.get("latest", following), "paid_late" in state
        return following

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _encode(self, games: list[dict[str, Any]]) -> Observations:
        return self.codec.encode(games, [match.turn for match in self._matches])

    def _columns_of(self, games: Sequence[Container[str]]) -> np.ndarray:
        """Marks the columns of the agents that are named for each game."""
        return np.array([agent in game for game in games for agent in self._seats])

    def _is_scored(self, index: int, agent: str) -> bool:
        return self.codec.trained[self._seats[agent]]

    def _episode(self, index: int, info: dict[str, Any]) -> Episode:
        """An episode's return and statistics are means over the trained agents that took part in it."""
        codec, match = self.codec, self._matches[index]
        agents = {
            agent: Episode(total, match.length, match.stats.get(agent, {}))
            for agent, total in match.returns.items()
            if self._is_scored(index, agent)
        }
        stats = mean_stats(list(agents.values())) | statistics_in(info).numbers
        for name in codec.codecs if len(codec.codecs) > 1 else ():
            if own := [part.score for agent, part in agents.items() if codec.policy_of[agent] == name]:
                stats[f"return.{name}"] = fmean(own)
        return Episode(fmean(part.score for part in agents.values()) if agents else 0.0, match.length, stats)
