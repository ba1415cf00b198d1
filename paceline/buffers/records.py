"""The sizes of what a shard stores: a record for each transition or sequence, and the frames."""

from typing import NamedTuple

import numpy as np

from paceline.buffers.frames import ring_bytes
from paceline.core.data import Rows, SequenceRows
from paceline.core.recurrence import FRAME_IDS_PER_STEP, Recurrence
from paceline.core.task import Task

SPARE_BYTES = 4 << 20
TREE_BYTES = 10


class RowFormat(NamedTuple):
    """What one row of a shard is: a transition or, with a `recurrence`, a sequence."""

    recurrence: Recurrence | None = None
    frames_per_step: float = 1
    """The frames that a step adds, which is more than 1 only if neighbours cannot share theirs."""
    costs: int = 0
    """The number of costs that are stored behind each reward."""

    @property
    def kind(self) -> type[Rows | SequenceRows]:
        return SequenceRows if self.recurrence else Rows

    @property
    def steps(self) -> int:
        """The steps that a row counts as. A sequence counts those from its start to the next one's."""
        return self.recurrence.stride if self.recurrence else 1

    def reach(self, frame_stack: int) -> int:
        """Returns how far, in frame ids, one environment's next sequence may lie behind another's chunk."""
        return (self.recurrence.steps + frame_stack) * FRAME_IDS_PER_STEP if self.recurrence else 0


TRANSITIONS = RowFormat()


def frame_capacity(task: Task, capacity: int, rows: RowFormat) -> int:
    """Returns how many frames a shard of `capacity` records has room for.

    Frames outnumber steps, because an episode cut by a time limit keeps its last observation too.
    """
    steps = round(capacity * rows.steps * rows.frames_per_step)
    span = rows.recurrence.steps if rows.recurrence else 0
    spare = max(steps // 100, min(steps, SPARE_BYTES // task.frame_bytes))
    return steps + spare + 16 * task.frame_stack + 2 * span


def record_dtype(task: Task, rows: RowFormat) -> np.dtype:
    """Returns the dtype of one transition or sequence. It is a single record, so that a draw is quick."""
    action, reward = "i8" if task.discrete else "f4", (1 + rows.costs,) if rows.costs else ()
    if (recurrence := rows.recurrence) is None:
        frames = "i8", (task.frame_stack,)
        kinds = [frames, (action, task.action_shape), ("f4", reward), "f4", frames]
        return np.dtype(list(zip(Rows._fields, kinds, strict=False)))
    steps = recurrence.steps
    columns = [
        ("i8", (steps + task.frame_stack,)),
        (action, (steps, *task.action_shape)),
        ("f4", (steps, *reward)),
        ("f4", (steps,)),
    ]
    return np.dtype(
        list(zip(SequenceRows._fields, [*columns, "i8", ("f4", (recurrence.state_size,))], strict=False))
    )


def replay_bytes(task: Task, capacity: int, compressed: tuple[str, ...], rows: RowFormat) -> int:
    """Returns the memory that a full shard takes with its priority tree, apart from compressed blocks."""
    frames = frame_capacity(task, capacity, rows)
    record = record_dtype(task, rows).itemsize
    return ring_bytes(task, frames, compressed) + 8 * frames + capacity * (record + TREE_BYTES)
