"""The policy that acts at random."""

import numpy as np

from paceline.core.data import Observations
from paceline.core.protocols import Decision, Explorer, Policy, PolicyState
from paceline.core.sets import padded
from paceline.core.task import MASK, Task


class RandomPolicy(Policy):
    """Chooses uniformly among the allowed actions."""

    def __init__(self, task: Task, seed: int | np.random.Generator) -> None:
        self._task, self._rng = task, np.random.default_rng(seed)

    def decide(
        self, observation: Observations, state: PolicyState, first: np.ndarray, explorer: Explorer | None
    ) -> Decision:
        task, rows = self._task, len(first)
        scores = self._rng.random((rows, task.actions - task.dimensions))
        if (mask := padded(observation, task).get(MASK)) is not None:
            scores[:, : mask.shape[1]] += mask[:, -scores.shape[1] :]
        branches = np.split(scores, np.cumsum(task.branches)[:-1], axis=1) if scores.size else []
        values = self._rng.uniform(-1, 1, (rows, task.dimensions))
        return Decision(np.column_stack([*(branch.argmax(1) for branch in branches), values]), {}, state)
