"""The writer of on-policy algorithms, which train on rollouts as they were collected."""

import numpy as np

from paceline.actors.turns import close_gaps
from paceline.core.compression import compress_rollout
from paceline.core.data import Rollout
from paceline.core.protocols import Writer
from paceline.core.task import Task


class RolloutWriter(Writer):
    """Passes each rollout on whole, after compressing the fields named in `compressed`. It has no state."""

    def __init__(self, task: Task, compressed: tuple[str, ...] = ()) -> None:
        self._task = task
        self._compressed = compressed

    def write(self, rollout: Rollout[np.ndarray]) -> Rollout[np.ndarray]:
        rollout = close_gaps(rollout._replace(reward=rollout.reward.astype(np.float32)))
        return compress_rollout(rollout, self._task, self._compressed)
