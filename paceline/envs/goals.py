"""Asks a goal environment what a step would have been worth with another goal."""

from collections import defaultdict
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from paceline.core.errors import UsageError
from paceline.core.task import VECTOR, Task

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"


class GoalRules:
    """The reward and the termination of a goal environment, for goals in the form of the encoded vector."""

    def __init__(self, env: gym.Env, task: Task) -> None:
        """Raises `UsageError` if the environment does not follow Gymnasium's interface for goals."""
        space, parts = env.observation_space, [task.parts.get(name) for name in (ACHIEVED, DESIRED)]
        achieved, desired = (part if part and part.field == VECTOR else None for part in parts)
        if not (isinstance(space, spaces.Dict) and achieved and desired and achieved.shape == desired.shape):
            raise UsageError(
                f"replay.hindsight needs a Dict observation whose '{ACHIEVED}' and '{DESIRED}' are arrays of "
                f"one shape, and no images. This environment observes {space}. "
                "Add them, or leave the setting out."
            )
        if not env.has_wrapper_attr("compute_reward"):
            raise UsageError(
                f"replay.hindsight needs the environment's compute_reward({ACHIEVED}, {DESIRED}, info). "
                "Add it, or leave the setting out."
            )
        if wrapper := _reward_wrapper(env):
            raise UsageError(
                f"replay.hindsight needs the rewards that compute_reward gives, and {wrapper} changes them. "
                "Leave the wrapper out, or move its change into compute_reward."
            )
        self._space, size = space[DESIRED], spaces.flatdim(space[DESIRED])
        self.achieved, self.desired = (slice(part.start, part.start + size) for part in (achieved, desired))
        """The columns of one frame's vector that hold each goal."""
        self._reward = env.get_wrapper_attr("compute_reward")
        ends = env.has_wrapper_attr("compute_terminated")
        self._terminated = env.get_wrapper_attr("compute_terminated") if ends else None

    def check(self, observation: dict[str, Any]) -> None:
        """Raises `UsageError` if the environment cannot judge this observation's goals without its `info`."""
        try:
            self.judge(
                *(np.array([spaces.flatten(self._space, observation[n])]) for n in (ACHIEVED, DESIRED))
            )
        except Exception as error:
            raise UsageError(
                f"replay.hindsight could not use compute_reward or compute_terminated: {error!r}. They must "
                "judge one pair of goals, with an info whose every key reads 0."
            ) from error

    def judge(self, achieved: np.ndarray, desired: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the rewards [N] and the terminations [N] for pairs of goals [N, ...].

        The environment is asked about one pair at a time, since few can judge a batch.
        """
        rewards, terminated = np.zeros(len(achieved)), np.zeros(len(achieved), bool)
        for row, pair in enumerate(zip(achieved, desired, strict=True)):
            goals: list[Any] = [spaces.unflatten(self._space, goal) for goal in pair]
            rewards[row] = np.asarray(self._reward(*goals, defaultdict(float))).item()
            terminated[row] = self._ends(goals)
        return rewards, terminated

    def _ends(self, goals: list[Any]) -> bool:
        try:
            return bool(self._terminated and self._terminated(*goals, defaultdict(float)))
        except NotImplementedError:  # The base class of gymnasium-robotics has only a placeholder.
            self._terminated = None
            return False


def _reward_wrapper(env: gym.Env) -> str | None:
    """Returns the name of a wrapper that changes rewards, and that lies outside `compute_reward`."""
    while isinstance(env, gym.Wrapper) and not hasattr(env, "compute_reward"):
        if isinstance(env, gym.RewardWrapper | gym.wrappers.NormalizeReward):
            return type(env).__name__
        env = env.env
    return None
