"""Plays evaluations in a batched simulator, whose copies cannot be seeded, rested or cut one by one."""

from collections.abc import Sequence

import numpy as np

from paceline.core.data import Observations
from paceline.core.reports import CUT_EPISODES
from paceline.core.seeding import derive_seed
from paceline.envs.statistics import Statistics
from paceline.envs.vector import NativeEnvs, Step, where_rows


class Rounds:
    """Each round resets the simulator with a seed of its own, and counts one episode of each copy.

    A copy whose episode has ended, or has been cut after `max_steps`, is `resetting` until the next round.
    """

    trained: np.ndarray | bool = True

    def __init__(self, envs: NativeEnvs, max_steps: int) -> None:
        self._envs, self._max_steps, self.codec = envs, max_steps, envs.codec
        self._playing, self._steps = np.zeros(0, bool), 0

    def reset(self, seeds: Sequence[int]) -> Observations:
        self._seed, self._round = seeds[0], 0
        return self._begin_round()

    def step(self, actions: np.ndarray, give_up: np.ndarray) -> Step:
        playing = self._playing & ~give_up
        if not playing.any():
            first = self._begin_round()
            return Step(first, first, np.zeros(len(playing)), playing, playing, ~playing, {})
        step = self._envs.step(actions, give_up)
        self._steps += 1
        terminated, truncated = step.terminated & playing, step.truncated & playing
        stats = {i: numbers for i, numbers in step.stats.items() if playing[i]}
        if self._steps >= self._max_steps:
            cut, truncated = playing & ~(terminated | truncated), playing & ~terminated
            for i in np.flatnonzero(cut).tolist():
                numbers, refused = self._envs.take_statistics(i)
                stats[i] = Statistics({CUT_EPISODES: 1} | numbers, refused)
        self._playing = playing & ~(terminated | truncated)
        reached = where_rows(playing, step.reached, self._idle)
        following = where_rows(self._playing, step.observation, self._idle)
        reward = np.where(playing, step.reward, 0.0)
        return Step(reached, following, reward, terminated, truncated, ~playing, stats)

    def close(self) -> None:
        self._envs.close()

    def _begin_round(self) -> Observations:
        first = self._envs.reset([derive_seed(self._seed, self._round)])
        self._idle = {name: np.nan_to_num(part, posinf=0, neginf=0) for name, part in first.items()}
        self._playing = np.ones(len(next(iter(first.values()))), bool)
        self._round, self._steps = self._round + 1, 0
        return first
