"""Makes one transition of each move in a game whose agents wait between their moves.

A move's row is given at the step that shows its outcome. The rows until then are marked as `WAITING`, and a
writer closes those gaps, so that a learner sees each agent's moves one after the other.
"""

from typing import NamedTuple, TypeVar

import numpy as np

from paceline.core.data import Observations, Rollout, State, map_arrays
from paceline.envs.vector import where_rows

WAITING = -2
"""The `episode_step` of a row in which an agent waits. Unlike -1, it does not interrupt the episode."""
MAX_CLOCK_LAG = 4096
Tree = TypeVar("Tree")


class Move(NamedTuple):
    """What each column of a vector saw and chose."""

    observation: Observations
    action: np.ndarray
    extras: Observations
    episode_step: np.ndarray


class OpenMoves:
    """Keeps the moves whose outcomes are not known yet."""

    def __init__(self) -> None:
        self._waiting: np.ndarray | None = None
        self._held: Move | None = None

    def recall(self, chosen: Move, waiting: np.ndarray | None) -> Move:
        """Returns the moves that a step was about, and keeps those of the columns that it left `waiting`."""
        moves = self.unless_waiting(self._held or chosen, chosen)
        self._waiting, self._held = (None, None) if waiting is None else (waiting, moves)
        return moves

    def unless_waiting(self, before: Tree, after: Tree) -> Tree:
        """Returns `after`, with the rows of `before` for the agents that wait, whose choices do not count."""
        return after if self._waiting is None else where_rows(self._waiting, before, after)

    def state(self) -> State:
        return {"waiting": self._waiting, "moves": self._held._asdict()} if self._held else {}

    def restore(self, state: State) -> None:
        """Takes any dict that includes what `state` returned."""
        self._waiting = state.get("waiting")
        self._held = None if self._waiting is None else Move(**state["moves"])


def _reordered(rows: Tree, later: np.ndarray) -> Tree:
    """Moves each column's rows that are marked in `later` [T, E] behind its others, in their order."""
    order = np.argsort(later, axis=0, kind="stable")
    return map_arrays(lambda array: array[order, np.arange(later.shape[1])], rows)


def _without_marks(rollout: Rollout[np.ndarray]) -> Rollout[np.ndarray]:
    return rollout._replace(episode_step=rollout.episode_step.clip(min=-1))


def close_gaps(rollout: Rollout[np.ndarray]) -> Rollout[np.ndarray]:
    """Turns the waits into padding at the rollout's end, so that its first row has the first move's state."""
    waits = rollout.episode_step == WAITING
    return _without_marks(_reordered(rollout, waits)) if waits.any() else rollout


def close_gaps_in_window(
    window: Rollout[np.ndarray], unwritten: np.ndarray, clock: int | np.ndarray
) -> tuple[Rollout[np.ndarray], np.ndarray, int | np.ndarray]:
    """Turns the waits into padding at the start of a writer's window, so that later rows join its end.

    `unwritten` [T, E] moves with the rows. `clock` is the time of the window's first row, from which frames
    take their ids. It is set back for each column, so that the frames that were sent before keep theirs.
    """
    waits = window.episode_step == WAITING
    if not waits.any():
        return window, unwritten, clock
    clocks = clock - waits.sum(axis=0)
    # A shard remembers all of a sender's ids above the lowest in use, so no column may stay far behind. One
    # that catches up only sends its latest frames again, under new ids.
    clocks = np.where(clocks.max() - clocks > MAX_CLOCK_LAG + len(waits), clocks.max(), clocks)
    return _without_marks(_reordered(window, ~waits)), _reordered(unwritten, ~waits), clocks
