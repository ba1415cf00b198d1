"""Hindsight experience replay (Andrychowicz et al. 2017), with its `future` strategy."""

import numpy as np

from paceline.core.data import Rollout, Rows, State, Transitions, concatenate, select, unstack_frames
from paceline.core.limits import rewards_alone
from paceline.core.protocols import Prioritize, Writer
from paceline.core.task import VECTOR, Task
from paceline.envs.goal_habits import GoalHabits
from paceline.envs.goals import GoalRules

GOALS_PER_STEP = 4
FRAMES_PER_ROW = (1 + 2 * GOALS_PER_STEP) / (1 + GOALS_PER_STEP)
"""A step keeps one observation, and each copy with another goal keeps two."""
LONGEST_WAIT = 1000  # An episode that goes on for longer is written in parts.

Steps = Rollout[np.ndarray]
"""Consecutive steps [T] of one environment, within one episode."""


class HindsightWriter(Writer):
    """Holds each episode until it ends. Then it writes every step as it was, and with goals reached later."""

    def __init__(
        self,
        task: Task,
        rules: GoalRules,
        n_step: int,
        gamma: float,
        seed: int,
        prioritize: Prioritize | None = None,
    ) -> None:
        self._task, self._rules, self._n_step, self._gamma = task, rules, n_step, gamma
        self._habits = GoalHabits(rules)
        self._rng, self._prioritize = np.random.default_rng(seed), prioritize
        self._held: dict[int, Steps] = {}
        self._next_id = 0

    def write(self, rollout: Rollout[np.ndarray]) -> Transitions:
        finished = [part for env in range(rollout.reward.shape[1]) for part in self._finish(env, rollout)]
        parts = [self._relabel(steps) for steps in finished or [select(rollout, np.s_[:0, 0])]]
        transitions = concatenate(parts)
        if self._prioritize and transitions.size:
            transitions.rows.priority[:] = self._prioritize(transitions.unpack())
        return transitions

    def count_steps(self, data: Transitions | Rollout[np.ndarray]) -> int:
        return data.size // (1 + GOALS_PER_STEP)

    def _finish(self, env: int, rollout: Rollout[np.ndarray]) -> list[Steps]:
        """Returns the episodes of this environment that are over, and holds on to the rest."""
        steps = select(rollout._replace(extras={}), np.s_[:, env])
        steps = concatenate([self._held.pop(env), steps]) if env in self._held else steps
        valid, parts, start = steps.episode_step >= 0, [], 0
        for last in np.flatnonzero(steps.terminated | steps.truncated | ~valid).tolist():
            parts.append(select(steps, slice(start, last + valid[last])))
            start = last + 1
        rest = select(steps, slice(start, None))
        if rest.size >= LONGEST_WAIT:
            parts.append(rest)
        else:
            self._held[env] = rest
        return [part for part in parts if part.size]

    def _relabel(self, steps: Steps) -> Transitions:
        rules, length, stack = self._rules, steps.size, self._task.frame_stack
        width = self._task.fields[VECTOR].shape[0]
        newest = np.split(steps.next_observation[rules.achieved_field], stack, axis=1)[-1]
        achieved = newest[:, rules.achieved]
        time = np.tile(np.arange(length), 1 + GOALS_PER_STEP)
        goals = achieved[self._rng.integers(time[length:], length)]
        reward, last, terminal = self._returns(steps, time, achieved, goals)

        # The episode's own observations come first, and then a pair for each copy of a step.
        own = concatenate([steps.observation, select(steps.next_observation, np.s_[-1:])])
        copies = select(own, np.concatenate([time[length:], last[length:] + 1]))
        frames = copies[VECTOR].reshape(-1, stack, width)
        frames[:, :, rules.desired] = np.tile(goals, (2, 1))[:, None]
        observations = concatenate([own, copies])
        ids = self._next_id + np.arange(len(observations[VECTOR]) * stack).reshape(-1, stack)
        self._next_id += ids.size
        own_ids, first_ids, next_ids = np.split(ids, len(own[VECTOR]) + np.array([0, len(goals)]))
        first_ids = np.concatenate([own_ids[:length], first_ids])
        next_ids = np.concatenate([own_ids[last[:length] + 1], next_ids])
        rows = Rows(
            observation=first_ids,
            action=steps.action[time],
            reward=reward.astype(np.float32),
            discount=np.where(terminal, 0, self._gamma ** (last - time + 1)).astype(np.float32),
            next_observation=next_ids,
            priority=np.full(len(time), np.nan),
        )
        return Transitions(rows, ids.ravel(), {n: unstack_frames(a, stack) for n, a in observations.items()})

    def _returns(
        self, steps: Steps, time: np.ndarray, achieved: np.ndarray, goals: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns each row's discounted sum of up to n rewards, its last step, and whether that is terminal.

        A copy keeps whatever the real goal does not explain, such as a crash and any limited costs.
        """
        habits, length, width = self._habits, steps.size, self._task.fields[VECTOR].shape[0]
        before, after = (
            seen[VECTOR][:, -width:][:, self._rules.desired]
            for seen in (steps.observation, steps.next_observation)
        )
        paid = rewards_alone(steps)
        explained, ended_by_goal = habits.explain(achieved, before, after, paid, steps.terminated)
        total = np.zeros((len(time), *steps.reward.shape[1:]))
        last, terminal = time.copy(), np.zeros(len(time), bool)
        for ahead in range(self._n_step):
            rows = np.flatnonzero(~terminal & (time + ahead < length))
            at, is_copy = time[rows] + ahead, rows >= length
            reward, ends = steps.reward[at].astype(float), steps.terminated[at]
            goal_reward, goal_ends = habits.judge(achieved[at[is_copy]], goals[rows[is_copy] - length])
            own = reward if reward.ndim == 1 else reward[:, 0]
            own[is_copy] += goal_reward - explained[at[is_copy]]
            ends[is_copy] = goal_ends | (ends & ~ended_by_goal[at])[is_copy]
            total[rows] += self._gamma**ahead * reward
            last[rows], terminal[rows] = at, ends
        return total, last, terminal

    def state(self) -> State:
        held = {str(env): steps._asdict() for env, steps in self._held.items()}
        rng, habits = self._rng.bit_generator.state, self._habits.state()
        return {"held": held, "next_id": self._next_id, "rng": rng, "habits": habits}

    def restore(self, state: State) -> None:
        self._held = {int(env): Rollout(**{"extras": {}} | steps) for env, steps in state["held"].items()}
        self._next_id, self._rng.bit_generator.state = state["next_id"], state["rng"]
        self._habits.restore(state["habits"])
