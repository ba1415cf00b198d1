"""Turns rollouts into n-step transitions that hold each frame only once."""

import numpy as np

from paceline.actors.turns import close_gaps_in_window
from paceline.core.algorithm import ReplayNeeds
from paceline.core.compression import compress
from paceline.core.data import Rollout, Rows, State, Transitions, concatenate, select, unstack_frames
from paceline.core.protocols import Prioritize, Writer


class TransitionWriter(Writer):
    """The writer of off-policy algorithms, which makes n-step transitions for replay.

    It keeps a rollout's last n - 1 steps, its tail, until the next rollout completes their returns.
    """

    def __init__(
        self,
        needs: ReplayNeeds,
        gamma: float,
        frame_stack: int,
        compressed: tuple[str, ...] = (),
        prioritize: Prioritize | None = None,
    ) -> None:
        """`compressed` names the fields to compress, and `prioritize` gives first priorities."""
        self._n_step = needs.n_step
        self._gamma = gamma
        self._frame_stack = frame_stack
        self._compressed = compressed
        self._prioritize = prioritize
        self._sent_frame_ids = np.zeros(0, np.int64)
        self._whole_episodes = needs.whole_episodes
        self._tail: Rollout[np.ndarray] | None = None
        self._unwritten = np.zeros((0, 0), bool)
        self._clock: int | np.ndarray = 0  # This is the time step of the tail's first row, or each column's.
        self._held: dict[int, list[Transitions]] = {}

    def write(self, rollout: Rollout[np.ndarray]) -> Transitions:
        transitions = self._complete_transitions(rollout)
        if self._prioritize and transitions.size:
            transitions.rows.priority[:] = self._prioritize(transitions.unpack())
        return self._compress(transitions, envs=rollout.reward.shape[1]) if self._compressed else transitions

    def _compress(self, transitions: Transitions, envs: int) -> Transitions:
        # Frames repeated from the previous chunk get their own blocks, which a shard that has them can drop.
        ids, frames = transitions.frame_ids, transitions.frames
        series = 2 * (ids // 2 % envs) + np.isin(ids, self._sent_frame_ids)
        self._sent_frame_ids = ids
        return transitions._replace(
            frames=frames | {n: compress(frames[n], series) for n in self._compressed}
        )

    def _complete_transitions(self, rollout: Rollout[np.ndarray]) -> Transitions:
        window, unwritten = rollout._replace(extras={}), rollout.episode_step >= 0
        if self._tail is not None:
            window = concatenate([self._tail, window])
            unwritten = np.concatenate([self._unwritten, unwritten])
        window, unwritten, self._clock = close_gaps_in_window(window, unwritten, self._clock)
        length = len(window.reward)
        cut = window.terminated | window.truncated
        cut[:-1] |= window.episode_step[1:] < 0

        reward, steps, complete = self._returns(window.reward, cut)
        t, env = np.nonzero(unwritten & complete)
        last = t + steps[t, env] - 1
        ids, next_ids = self._frame_ids(window)
        terminal = window.terminated[last, env]
        rows = Rows(
            observation=ids[t, env],
            action=window.action[t, env],
            reward=reward[t, env].astype(np.float32),
            discount=np.where(terminal, 0.0, self._gamma ** steps[t, env]).astype(np.float32),
            # The value of a terminal observation is multiplied by zero, so its frame is not stored.
            next_observation=np.where(terminal[:, None], ids[t, env], next_ids[last, env]),
            priority=np.full(len(t), np.nan),
        )
        frames = {
            name: unstack_frames(np.concatenate([*array, *window.next_observation[name]]), self._frame_stack)
            for name, array in window.observation.items()
        }
        transitions = Transitions.pack(rows, np.concatenate([ids, next_ids]).ravel(), frames)

        kept = max(0, length - self._n_step + 1)
        self._tail, self._unwritten = select(window, np.s_[kept:]), (unwritten & ~complete)[kept:]
        self._clock = self._clock + kept
        if self._whole_episodes:
            ends_later = np.logical_or.accumulate(cut[::-1])[::-1]
            return self._release_finished(transitions, env, ends_later[t, env], cut.any(axis=0))
        return transitions

    def _returns(self, reward: np.ndarray, cut: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns each row's discounted sum of up to n rewards, their number, and whether it is final."""
        total = np.zeros(reward.shape)
        steps = np.zeros(cut.shape, np.int64)
        running = np.ones(cut.shape, bool)
        for k in range(min(self._n_step, len(reward))):
            rows = np.s_[: len(reward) - k]
            total[rows] += (
                running[rows].T * self._gamma**k * reward[k:].T
            ).T  # Costs may follow each reward.
            steps[rows] += running[rows]
            running[rows] &= ~cut[k:]
        return total, steps, ~running | (steps == self._n_step)

    def _frame_ids(self, window: Rollout[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Returns the ids [T, E, S] of the frames in each observation and in each next observation.

        The newest frame of the observation at time t has an even id made from t and the environment. An
        episode's last frame, which is never acted on, takes the odd id after its predecessor's.
        """
        length, count = window.episode_step.shape
        newest = 2 * ((self._clock + np.arange(length)[:, None]) * count + np.arange(count))
        age = np.minimum(np.arange(self._frame_stack)[::-1], window.episode_step[..., None])
        ids = newest[..., None] - 2 * count * age
        ended = window.terminated | window.truncated
        next_newest = np.where(ended, newest + 1, newest + 2 * count)
        next_ids = np.concatenate([ids[..., 1:], next_newest[..., None]], axis=-1)
        no_transition = window.episode_step < 0
        ids[no_transition] = next_ids[no_transition] = -1
        return ids, next_ids

    def _release_finished(
        self, new: Transitions, env: np.ndarray, finished: np.ndarray, ended: np.ndarray
    ) -> Transitions:
        """Holds back the transitions of episodes in progress, and returns those of finished episodes."""
        parts = [part for i in np.flatnonzero(ended).tolist() for part in self._held.pop(i, [])]
        for i in np.unique(env[~finished]).tolist():
            self._held.setdefault(i, []).append(new.subset(~finished & (env == i)))
        return Transitions.pack(*concatenate([*parts, new.subset(finished)]))

    def state(self) -> State:
        held = {str(i): Transitions.pack(*concatenate(parts)).as_state() for i, parts in self._held.items()}
        tail = self._tail._asdict() if self._tail else None
        return {"tail": tail, "unwritten": self._unwritten, "clock": self._clock, "held": held}

    def restore(self, state: State) -> None:
        self._tail = Rollout(**state["tail"])._replace(extras={}) if state["tail"] else None
        self._unwritten, self._clock = state["unwritten"], state["clock"]
        self._held = {int(i): [Transitions.from_state(part)] for i, part in state["held"].items()}
