"""A vector of games, whose columns are their agents."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import gymnasium as gym
import numpy as np

from paceline.core.data import Observations, State
from paceline.core.reports import Episode
from paceline.envs.multiagent.game import OUTCOMES, STATE_KEY, Outcome
from paceline.envs.multiagent.lineup import GameCodec
from paceline.envs.statistics import statistics_in
from paceline.envs.vector import Step


class LoopedGames:
    """Steps games one after another. The column of an agent that is absent is marked as `resetting`."""

    def __init__(self, envs: Sequence[gym.Env], codec: GameCodec) -> None:
        self.envs, self.codec = envs, codec
        self.trained: np.ndarray | bool = np.tile(codec.trained, len(envs))
        self._seats = {agent: seat for seat, agent in enumerate(codec.agents)}
        self._seen: list[dict[str, Any]] = [{} for _ in envs]
        self._returns: list[dict[str, float]] = [{} for _ in envs]
        self._lengths = [0] * len(envs)

    def reset(self, seeds: Sequence[int]) -> Observations:
        for index, seed in enumerate(seeds[:: len(self._seats)]):
            self._begin(index, seed)
        return self.codec.encode(self._seen)

    def step(self, actions: np.ndarray, give_up: np.ndarray) -> Step:
        shape = len(self.envs), len(self._seats)
        outcomes, absent, reached, episodes = np.zeros((*shape, 3)), np.ones(shape, bool), [], []
        for index, (action, broken) in enumerate(
            zip(self.codec.decode(actions), give_up.reshape(shape), strict=True)
        ):
            seen, info, acted = dict[str, Any](), dict[str, Any](), self._seen[index]
            if not (over := bool(broken.any())):
                seen, _, terminated, truncated, info = self.envs[index].step(action)
                over, seen = (
                    terminated or truncated,
                    acted | seen,
                )  # An agent that leaves may get no observation.
                for agent, outcome in self._take_outcomes(index, seen, info[OUTCOMES], truncated).items():
                    if agent in acted:
                        outcomes[index, self._seats[agent]], absent[index, self._seats[agent]] = (
                            outcome,
                            False,
                        )
            reached.append(seen)
            if over:
                episodes.append((index, self._episode(index, info)))
                self._begin(index, None)
        reward, ended, cut = outcomes.reshape(-1, 3).T
        last = self.codec.encode(reached)
        same = all(ours.keys() == theirs.keys() for ours, theirs in zip(reached, self._seen, strict=True))
        following = last if same and not episodes else self.codec.encode(self._seen)
        return Step(last, following, reward, ended > 0, cut > 0, absent.ravel(), {}, episodes)

    def state(self) -> State:
        return {
            "present": [list(seen) for seen in self._seen],
            "returns": self._returns,
            "lengths": self._lengths,
        }

    def restore(self, state: State, replayed: list[dict[str, Any]]) -> Observations:
        """Goes on from games that were played again up to these observations, and returns them encoded."""
        self._returns, self._lengths = state["returns"], state["lengths"]
        pairs = zip(replayed, state["present"], strict=True)
        self._seen = [{key: seen[key] for key in present if key in seen} for seen, present in pairs]
        return self.codec.encode(self._seen)

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _begin(self, index: int, seed: int | None) -> None:
        self._seen[index] = self.envs[index].reset(seed=seed)[0]
        self._returns[index], self._lengths[index] = {}, 0

    def _take_outcomes(
        self, index: int, seen: dict[str, Any], outcomes: dict[str, Outcome], cut: bool
    ) -> dict[str, Outcome]:
        """Adds up the rewards and notes who plays on. `cut` says that a wrapper has ended the game."""
        returns, self._lengths[index] = self._returns[index], self._lengths[index] + 1
        for agent, (reward, _, _) in outcomes.items():
            returns[agent] = returns.get(agent, 0.0) + (reward if np.isfinite(reward) else 0.0)
        staying = {
            agent for agent, outcome in outcomes.items() if not (outcome.terminated or outcome.truncated)
        }
        self._seen[index] = {key: value for key, value in seen.items() if key in staying or key == STATE_KEY}
        return {agent: o._replace(truncated=True) for agent, o in outcomes.items()} if cut else outcomes

    def _episode(self, index: int, info: dict[str, Any]) -> Episode:
        """An episode's return is the mean over the trained agents that took part in it."""
        codec, stats = self.codec, statistics_in({k: v for k, v in info.items() if k != OUTCOMES}).numbers
        returns = {
            agent: total for agent, total in self._returns[index].items() if codec.trained[self._seats[agent]]
        }
        for name in codec.codecs if len(codec.codecs) > 1 else ():
            if own := [total for agent, total in returns.items() if codec.policy_of[agent] == name]:
                stats[f"return.{name}"] = fmean(own)
        return Episode(fmean(returns.values()) if returns else 0.0, self._lengths[index], stats)
