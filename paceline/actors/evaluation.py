"""Playing whole episodes without exploration."""

import math
import time
from collections.abc import Sequence

import gymnasium as gym

from paceline.actors.stream import Stream
from paceline.core.protocols import Policy
from paceline.core.reports import Episode
from paceline.core.seeding import derive_seed
from paceline.envs.vector import LoopedEnvs


def episode_shares(episodes: int, envs: int) -> list[int]:
    """Each environment plays a fixed number: the first episodes to end would be the short ones."""
    return [len(range(i, episodes, envs)) for i in range(envs)]


class Evaluation:
    def __init__(
        self, envs: Sequence[gym.Env], policy: Policy, frame_stack: int, episodes: int, seed: int
    ) -> None:
        seeds = [derive_seed(seed, i) for i in range(len(envs))]
        self._stream = Stream(LoopedEnvs(envs), seeds, frame_stack, "the evaluator")
        self._policy = policy
        self._shares = episode_shares(episodes, len(envs))
        self._played: list[list[Episode]] = [[] for _ in envs]

    def play(self, seconds: float = math.inf) -> list[Episode] | None:
        """All the episodes, or None if `seconds` pass first: call again to go on."""
        started, stream = time.monotonic(), self._stream
        while any(self._shares):
            if time.monotonic() - started > seconds:
                return None
            stream.step(self._policy.act(stream.observation), {})
            for i, episode in stream.episodes:
                if self._shares[i]:
                    self._shares[i] -= 1
                    self._played[i].append(episode)
            stream.episodes, stream.faults = [], []
        return [episode for played in self._played for episode in played]
