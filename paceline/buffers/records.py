"""The sizes of what a shard stores: a record for each transition or sequence, and the frames."""

import numpy as np

from paceline.buffers.frames import ring_bytes
from paceline.core.data import Rows, SequenceRows
from paceline.core.recurrence import Recurrence
from paceline.core.task import Task

SPARE_BYTES = 4 << 20
TREE_BYTES = 10


def frame_capacity(
    task: Task, capacity: int, recurrence: Recurrence | None = None, frames_per_row: float = 1
) -> int:
    """Returns how many frames a shard of `capacity` records has room for.

    Frames outnumber steps, because an episode cut by a time limit keeps its last observation too.
    """
    steps, span = (capacity * recurrence.stride, recurrence.steps) if recurrence else (capacity, 0)
    steps = round(steps * frames_per_row)
    spare = max(steps // 100, min(steps, SPARE_BYTES // task.frame_bytes))
    return steps + spare + 16 * task.frame_stack + 2 * span


def record_dtype(task: Task, recurrence: Recurrence | None = None) -> np.dtype:
    """Returns the dtype of one transition or sequence. It is a single record, so that a draw is quick."""
    action = "i8" if task.discrete else "f4"
    if recurrence is None:
        frames = "i8", (task.frame_stack,)
        return np.dtype(
            list(zip(Rows._fields, [frames, (action, task.action_shape), "f4", "f4", frames], strict=False))
        )
    steps = recurrence.steps
    columns = [
        ("i8", (steps + task.frame_stack,)),
        (action, (steps, *task.action_shape)),
        *[("f4", (steps,))] * 2,
    ]
    return np.dtype(
        list(zip(SequenceRows._fields, [*columns, "i8", ("f4", (recurrence.state_size,))], strict=False))
    )


def replay_bytes(
    task: Task,
    capacity: int,
    compressed: tuple[str, ...] = (),
    recurrence: Recurrence | None = None,
    frames_per_row: float = 1,
) -> int:
    """Returns the memory that a full shard takes with its priority tree, apart from compressed blocks."""
    frames = frame_capacity(task, capacity, recurrence, frames_per_row)
    record = record_dtype(task, recurrence).itemsize
    return ring_bytes(task, frames, compressed) + 8 * frames + capacity * (record + TREE_BYTES)
