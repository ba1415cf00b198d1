"""Asks a goal environment what a step would have been worth with another goal."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from paceline.core.errors import UsageError
from paceline.core.task import VECTOR, VECTORS, Task

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"


class GoalRules:
    """The reward and the termination of a goal environment, for goals in the form of the encoded vector."""

    def __init__(self, env: gym.Env, task: Task) -> None:
        """Raises `UsageError` if the environment does not follow Gymnasium's interface for goals."""
        space, parts = env.observation_space, [task.parts.get(name) for name in (ACHIEVED, DESIRED)]
        achieved, desired = (part if part and part.field in VECTORS else None for part in parts)
        if not (isinstance(space, spaces.Dict) and achieved and desired and achieved.shape == desired.shape):
            raise UsageError(
                f"replay.hindsight needs a Dict observation whose '{ACHIEVED}' and '{DESIRED}' are arrays of "
                f"one shape, and no images. This environment observes {space}. "
                "Add them, or leave the setting out."
            )
        if desired.field != VECTOR:
            raise UsageError(f"The policy must see the '{DESIRED}'. Take it out of algo.critic_only.")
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
        self.achieved_field = achieved.field
        """The vector that holds the achieved goal, which may be the critics'."""
        self._reward = _GoalFunction(env.get_wrapper_attr("compute_reward"))
        ends = env.has_wrapper_attr("compute_terminated")
        self._terminated = _GoalFunction(env.get_wrapper_attr("compute_terminated")) if ends else None

    def check(self, observation: dict[str, Any]) -> None:
        """Raises `UsageError` if the environment cannot judge this observation's goals without its `info`."""
        try:
            self.judge(*(self.flatten([observation[name]]) for name in (ACHIEVED, DESIRED)))
        except Exception as error:
            raise UsageError(
                f"replay.hindsight could not use compute_reward or compute_terminated: {error!r}. They must "
                "judge one pair of goals or a batch of them, with an info whose every key reads 0."
            ) from error

    def flatten(self, goals: Sequence[Any]) -> np.ndarray:
        """Returns goals that the environment gave in the form that `judge` takes."""
        return np.array([spaces.flatten(self._space, goal) for goal in goals])

    def judge(self, achieved: np.ndarray, desired: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the rewards [N] and the terminations [N] for pairs of goals [N, ...]."""
        goals = [[spaces.unflatten(self._space, goal) for goal in side] for side in (achieved, desired)]
        rewards = self._reward(*goals)
        try:
            terminated = self._terminated(*goals) != 0 if self._terminated else None
        except NotImplementedError:  # The base class of gymnasium-robotics has only a placeholder.
            self._terminated = terminated = None
        return rewards, np.zeros(len(rewards), bool) if terminated is None else terminated


class _GoalFunction:
    """Calls `compute_reward` or `compute_terminated` in the first form that it has proved to take."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        # Single pairs come first, since a function written for them may misjudge a batch without an error.
        self._forms = [self._one_by_one, self._as_a_batch]

    def __call__(self, achieved: list[Any], desired: list[Any]) -> np.ndarray:
        if not achieved:
            return np.zeros(0)
        errors = []
        for form in self._forms:
            try:
                values = np.array(form(achieved, desired), float).reshape(len(achieved))
            except Exception as error:
                errors.append(error)
            else:
                self._forms = [form]
                return values
        raise errors[0]

    def _one_by_one(self, achieved: list[Any], desired: list[Any]) -> Any:
        pairs = zip(achieved, desired, strict=True)
        return [np.asarray(self._function(*pair, defaultdict(float))).item() for pair in pairs]

    def _as_a_batch(self, achieved: list[Any], desired: list[Any]) -> Any:
        """This is how Stable-Baselines3 calls it."""
        infos = np.array([defaultdict[str, float](float) for _ in achieved])
        return self._function(np.array(achieved), np.array(desired), infos)


def _reward_wrapper(env: gym.Env) -> str | None:
    """Returns the name of a wrapper that changes rewards, and that lies outside `compute_reward`."""
    while isinstance(env, gym.Wrapper) and not hasattr(env, "compute_reward"):
        if isinstance(env, gym.RewardWrapper | gym.wrappers.NormalizeReward):
            return type(env).__name__
        env = env.env
    return None
