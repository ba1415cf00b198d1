"""Learns from real steps what a goal environment's own functions do not say."""

import numpy as np

from paceline.core.data import State
from paceline.envs.goals import GoalRules

MOST_ENDINGS = 64


class GoalHabits:
    """Which goal a step is paid for when the goal changes, and whether reaching a goal ends an episode.

    A goal counts as ending an episode once a real step has terminated with a better `compute_reward` than any
    step had that went on. `compute_terminated` is believed until a real step contradicts it.
    """

    def __init__(self, rules: GoalRules) -> None:
        self._rules = rules
        self._lead_of_later_goal = 0.0
        """How much better the goal shown after a step has explained rewards than the goal shown before."""
        self._believes_flag = True
        self._best_going_on = -np.inf
        self._endings = np.zeros(0)
        """The lowest values of `compute_reward` above `_best_going_on` at which real steps terminated."""

    def explain(
        self,
        achieved: np.ndarray,
        before: np.ndarray,
        after: np.ndarray,
        paid: np.ndarray,
        terminated: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Learns from real steps, and returns the rewards [N] and the endings [N] that their goals explain.

        `before` and `after` are the desired goals in the observations before and after each step.
        """
        reward, flag = self._rules.judge(achieved, before)
        if (changed := (before != after).any(axis=1)).any():
            later_reward, later_flag = self._rules.judge(achieved[changed], after[changed])
            usual = np.unique(np.append((paid - reward)[~changed], 0))  # These are fees and the like.
            earlier_error, later_error = (
                np.abs((paid[changed] - guess)[:, None] - usual).min(axis=1)
                for guess in (reward[changed], later_reward)
            )
            self._lead_of_later_goal += float(np.nansum(earlier_error - later_error))
            if self._lead_of_later_goal > 0:
                reward[changed], flag[changed] = later_reward, later_flag
        self._believes_flag &= not (flag & ~terminated).any()
        self._best_going_on = float(np.nanmax(reward[~terminated], initial=self._best_going_on))
        endings = np.union1d(self._endings, reward[terminated & ~(flag & self._believes_flag)])
        self._endings = endings[endings > self._best_going_on][:MOST_ENDINGS]
        return reward, self._ends(reward, flag)

    def judge(self, achieved: np.ndarray, desired: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the rewards [N] and the terminations [N] that steps would have had with other goals."""
        reward, flag = self._rules.judge(achieved, desired)
        return reward, self._ends(reward, flag)

    def _ends(self, reward: np.ndarray, flag: np.ndarray) -> np.ndarray:
        return (flag & self._believes_flag) | (reward >= self._endings.min(initial=np.inf))

    def state(self) -> State:
        numbers = np.array([self._lead_of_later_goal, self._best_going_on])
        return {"numbers": numbers, "believes_flag": self._believes_flag, "endings": self._endings}

    def restore(self, state: State) -> None:
        self._lead_of_later_goal, self._best_going_on = state["numbers"].tolist()
        self._believes_flag, self._endings = state["believes_flag"], state["endings"]
