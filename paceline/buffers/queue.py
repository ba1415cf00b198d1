"""The store of on-policy algorithms, which uses each rollout once, oldest first."""

import numpy as np

from paceline.core.compression import decompress_steps
from paceline.core.data import Chunk, Rollout, State, concatenate, select
from paceline.core.sets import padded_steps
from paceline.core.task import Task


class RolloutQueue:
    """Queues rollouts, and joins those of `width` environments into a batch, whichever actors sent them."""

    def __init__(self, task: Task, width: int, max_lag: int) -> None:
        self._task = task
        self._width = width
        self._max_lag = max_lag
        self._waiting: list[tuple[int, Rollout[np.ndarray]]] = []
        self.dropped = 0

    def add(self, chunk: Chunk) -> None:
        assert isinstance(chunk.data, Rollout)
        self._waiting.append((chunk.version, decompress_steps(chunk.data, self._task)))

    def sample(self, version: int) -> tuple[Rollout[np.ndarray], float] | None:
        """Returns the next batch and its mean lag behind `version`, or None if too few rollouts wait."""
        # A version newer than the learner's comes from a learner that died and went back to a checkpoint.
        fresh = [entry for entry in self._waiting if 0 <= version - entry[0] <= self._max_lag]
        self.dropped += sum(r.size for _, r in self._waiting) - sum(r.size for _, r in fresh)
        self._waiting = fresh
        if sum(rollout.reward.shape[1] for _, rollout in fresh) < self._width:
            return None
        parts, lag, missing = [], 0, self._width
        while missing:
            made_by, rollout = self._waiting.pop(0)
            taken = min(missing, rollout.reward.shape[1])
            if taken < rollout.reward.shape[1]:
                self._waiting.insert(0, (made_by, select(rollout, np.s_[:, taken:])))
            parts.append(select(rollout, np.s_[:, :taken]))
            lag += taken * (version - made_by)
            missing -= taken
        return padded_steps(concatenate(parts, axis=1), self._task), lag / self._width

    def state(self) -> State:
        return {str(i): {"version": v, "rollout": r._asdict()} for i, (v, r) in enumerate(self._waiting)}

    def restore(self, state: State) -> None:
        self._waiting = [(entry["version"], Rollout(**entry["rollout"])) for entry in state.values()]
