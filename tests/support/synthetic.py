"""Random frames sent down the real path from an actor's stream to replay, faster than a game runs."""

from collections.abc import Iterator, Sequence

import numpy as np
from gymnasium.spaces import Box, Discrete

from paceline.actors.stream import StepStream
from paceline.actors.transitions import TransitionWriter
from paceline.core.algorithm import ReplayNeeds
from paceline.core.data import Chunk, Observations, map_arrays
from paceline.core.task import Task
from paceline.envs.spaces import Codec
from paceline.envs.vector import Step

POOL_FRAMES = 64


class NoiseEnvs:
    """Episodes end at random, and by truncation, the dearer way: their last frame must be stored too."""

    trained = True

    def __init__(self, task: Task, episode_steps: int) -> None:
        self._rng = np.random.default_rng(0)
        self._episode_steps = episode_steps
        self.codec = Codec(Box(0, 255, (1,)), Discrete(2))  # The stream asks it only for bounds.
        self._pool = {
            name: self._rng.integers(256, size=(POOL_FRAMES, *field.shape)).astype(field.dtype)
            for name, field in task.fields.items()
        }

    def reset(self, seeds: Sequence[int]) -> Observations:
        return self._frames(len(seeds))

    def step(self, actions: np.ndarray, give_up: np.ndarray) -> Step:
        count = len(actions)
        frames, never = self._frames(count), np.zeros(count, bool)
        truncated = self._rng.random(count) < 1 / self._episode_steps
        return Step(frames, frames, np.ones(count), never, truncated, never, {})

    def close(self) -> None:
        pass

    def _frames(self, count: int) -> Observations:
        return {name: pool[self._rng.integers(POOL_FRAMES, size=count)] for name, pool in self._pool.items()}


def chunks(
    task: Task, envs: int, rollout: int, n_step: int, episode_steps: int, compressed: tuple[str, ...] = ()
) -> Iterator[Chunk]:
    """One actor's, for ever."""
    stream = StepStream(NoiseEnvs(task, episode_steps), range(envs), task.frame_stack, "noise")
    writer = TransitionWriter(ReplayNeeds(n_step), 0.99, task.frame_stack, compressed)
    while True:
        rows = [stream.step(np.zeros(envs, np.int64), {}) for _ in range(rollout)]
        transitions = writer.write(map_arrays(lambda *steps: np.array(steps), *rows))
        yield Chunk(transitions, transitions.size, "noise", 0)
