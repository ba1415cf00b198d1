"""Evaluates a policy by playing whole episodes."""

import math
import time
from collections.abc import Iterator
from itertools import count
from typing import Any, SupportsFloat

import gymnasium as gym

from paceline.actors.stepper import LocalStepper
from paceline.actors.stream import StepStream
from paceline.core.protocols import Explorer, Policy
from paceline.core.reports import CUT_EPISODES, Episode, Playing
from paceline.core.seeding import derive_seed
from paceline.envs.multiagent.vector import LoopedGames
from paceline.envs.statistics import OWN_KEY, statistics_in
from paceline.envs.vector import LoopedEnvs


def episode_shares(episodes: int, envs: int) -> list[int]:
    """Returns how many episodes each environment plays.

    The numbers are fixed in advance, because taking the first episodes to end would favour short ones.
    """
    return [len(range(i, episodes, envs)) for i in range(envs)]


class EvaluationLimit(gym.Wrapper):
    """Ends an episode after `steps`, and marks it as cut unless it was ending anyway."""

    def __init__(self, env: gym.Env, steps: int) -> None:
        super().__init__(env)
        self._limit, self._steps = steps, 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._steps = 0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        outcome = self.env.step(action)
        self._steps += 1
        if self._steps < self._limit or outcome[2] or outcome[3]:
            return outcome
        stats = statistics_in(outcome[4]).numbers
        return *outcome[:3], True, {**outcome[4], OWN_KEY: {CUT_EPISODES: 1} | stats}


class SeededEpisodes(gym.Wrapper):
    """Derives a seed for each episode from the first one's, so that no episode depends on those before."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if seed is None:
            seed = derive_seed(self._first_seed, next(self._count))
        else:
            self._first_seed: int = seed
            self._count: Iterator[int] = count(1)
        return self.env.reset(seed=seed, options=options)


class Evaluation:
    """Plays a number of episodes, shared out over the environments of a stream."""

    def __init__(
        self,
        stream: StepStream,
        policy: Policy,
        episodes: int,
        explorer: Explorer | None = None,
        agents: int = 1,
    ) -> None:
        """With an `explorer`, the policy samples its actions. Each environment has `agents` columns."""
        self._stream, self._stepper = stream, LocalStepper(stream, policy, explorer)
        self._shares = episode_shares(episodes, stream.size // agents)
        self._played: list[list[Episode]] = [[] for _ in self._shares]
        self._steps = 0
        self.faults: list[str] = []
        """A message for each step that was dropped for a NaN, and so is missing from a return."""

    @property
    def progress(self) -> Playing:
        return Playing(sum(map(len, self._played)), self._steps)

    def play(self, seconds: float = math.inf) -> list[Episode] | None:
        """Returns all the episodes, or None if `seconds` pass first. Another call then goes on playing."""
        started, stream = time.monotonic(), self._stream
        while any(self._shares):
            if time.monotonic() - started > seconds:
                return None
            self._stepper.step()
            self._steps += len(self._shares) - self._shares.count(0)
            for i, episode in stream.episodes:
                if self._shares[i]:
                    self._shares[i] -= 1
                    self._played[i].append(episode)
                    if not self._shares[i] and isinstance(stream.envs, LoopedEnvs | LoopedGames):
                        stream.envs.rest(i)
            self.faults += stream.faults
            stream.episodes, stream.faults = [], []
        return [episode for played in self._played for episode in played]
