"""Turns rollouts into overlapping sequences, as in R2D2 (Kapturowski et al. 2019)."""

from collections.abc import Callable

import numpy as np

from paceline.actors.turns import close_gaps_in_window
from paceline.core.compression import compress
from paceline.core.data import Drawn, Rollout, SequenceRows, State, Transitions, concatenate, select
from paceline.core.protocols import Writer
from paceline.core.recurrence import FRAME_IDS_PER_STEP, STATE, Recurrence


class SequenceWriter(Writer):
    """The writer of off-policy algorithms that remember. A sequence never leaves its episode.

    The steps to train on begin at every `stride`-th step of an episode. A sequence is written as soon as it
    is full or its episode ends, so the writer keeps the latest steps, its tail, from one rollout to the next.
    """

    def __init__(
        self,
        recurrence: Recurrence,
        gamma: float,
        frame_stack: int,
        compressed: tuple[str, ...] = (),
        prioritize: Callable[[Drawn], np.ndarray] | None = None,
    ) -> None:
        """`compressed` names the fields to compress, and `prioritize` gives first priorities."""
        self._recurrence, self._gamma, self._frame_stack = recurrence, gamma, frame_stack
        self._compressed, self._prioritize = compressed, prioritize
        self._tail: Rollout[np.ndarray] | None = None
        self._unwritten = np.zeros((0, 0), bool)
        self._clock: int | np.ndarray = 0  # This is the time step of the tail's first row, or each column's.
        self._newest_sent: dict[int, int] = {}

    def write(self, rollout: Rollout[np.ndarray]) -> Transitions:
        recurrence, window = self._recurrence, self._newest_frames_only(rollout)
        unwritten = (rollout.episode_step >= 0) & (rollout.episode_step % recurrence.stride == 0)
        if self._tail is not None:
            window, unwritten = (
                concatenate([self._tail, window]),
                np.concatenate([self._unwritten, unwritten]),
            )
        window, unwritten, self._clock = close_gaps_in_window(window, unwritten, self._clock)
        time = np.arange(len(window.reward))[:, None]
        cut = window.terminated | window.truncated
        cut[:-1] |= window.episode_step[1:] < 0
        next_cut = np.minimum.accumulate(np.where(cut, time, len(time) + recurrence.length)[::-1])[::-1]
        last = np.minimum(next_cut, time + recurrence.length - 1)
        start, env = np.nonzero(unwritten & (last < len(time)))
        sequences = self._sequences(window, start[:, None], last[start, env][:, None], env[:, None])

        unwritten[start, env] = False
        kept = max(0, len(time) - recurrence.steps - self._frame_stack)
        self._tail, self._unwritten = select(window, np.s_[kept:]), unwritten[kept:]
        self._clock = self._clock + kept
        if self._prioritize and sequences.size:
            sequences.rows.priority[:] = self._prioritize(sequences.unpack())
        return self._compress(sequences) if self._compressed else sequences

    def count_steps(self, data: Transitions | Rollout[np.ndarray]) -> int:
        assert isinstance(data, Transitions) and isinstance(data.rows, SequenceRows)
        return int(np.minimum(data.rows.end - self._recurrence.burn_in, self._recurrence.stride).sum())

    def _sequences(
        self, window: Rollout[np.ndarray], start: np.ndarray, last: np.ndarray, env: np.ndarray
    ) -> Transitions:
        """Returns the sequences that train on the rows from `start` to `last` of `env`. Each is [N, 1]."""
        burn_in, steps = self._recurrence.burn_in, self._recurrence.steps
        episode_start = start - window.episode_step[start, env]
        rows = (start - burn_in + np.arange(steps)).clip(episode_start, last)
        seen = (start - burn_in + np.arange(1 - self._frame_stack, steps + 1)).clip(episode_start, last + 1)
        ids, next_ids = self._frame_ids(window)
        sequences = SequenceRows(
            observation=np.where(seen > last, next_ids[last, env], ids[np.minimum(seen, last), env]),
            action=window.action[rows, env],
            reward=window.reward[rows, env].astype(np.float32),
            discount=np.where(window.terminated[rows, env], 0, self._gamma).astype(np.float32),
            end=(burn_in + last - start + 1)[:, 0],
            state=window.extras[STATE][rows[:, 0], env[:, 0]],
            priority=np.full(len(start), np.nan),
        )
        frames = {
            name: np.concatenate([*array, *window.next_observation[name]])
            for name, array in window.observation.items()
        }
        return Transitions.pack(sequences, np.concatenate([ids, next_ids]).ravel(), frames)

    def _frame_ids(self, window: Rollout[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Returns the ids [T, E] of the observations' frames, and those of the next observations'.

        An episode's last frame, which is never acted on, takes the odd id after its predecessor's.
        """
        length, envs = window.episode_step.shape
        ids = FRAME_IDS_PER_STEP * (self._clock + np.arange(length)[:, None]) + 2 * np.arange(envs)
        return ids, ids + np.where(window.terminated | window.truncated, 1, FRAME_IDS_PER_STEP)

    def _newest_frames_only(self, rollout: Rollout[np.ndarray]) -> Rollout[np.ndarray]:
        observation, following = (
            {name: stacks[:, :, -stacks.shape[2] // self._frame_stack :] for name, stacks in side.items()}
            for side in (rollout.observation, rollout.next_observation)
        )
        # Recorded episodes have no state. A policy's other extras may change after its warm-up.
        blank = np.zeros((*rollout.episode_step.shape, self._recurrence.state_size), np.float32)
        state = {STATE: rollout.extras.get(STATE, blank)}
        return rollout._replace(observation=observation, extras=state, next_observation=following)

    def _compress(self, sequences: Transitions) -> Transitions:
        # Frames that have been sent before get their own blocks, which a shard that has them can drop.
        ids, frames = sequences.frame_ids, sequences.frames
        envs = (ids % FRAME_IDS_PER_STEP // 2).tolist()
        series = 2 * np.array(envs, int) + (ids <= [self._newest_sent.get(env, -1) for env in envs])
        self._newest_sent |= zip(envs, ids.tolist(), strict=True)
        return sequences._replace(frames=frames | {n: compress(frames[n], series) for n in self._compressed})

    def state(self) -> State:
        tail = self._tail._asdict() if self._tail else None
        return {"tail": tail, "unwritten": self._unwritten, "clock": self._clock}

    def restore(self, state: State) -> None:
        self._tail = Rollout(**state["tail"]) if state["tail"] else None
        self._unwritten, self._clock = state["unwritten"], state["clock"]
