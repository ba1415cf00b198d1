"""Sets of a varying size, which travel without padding and are padded only on their way into a network.

One observation of such a field is one `bytes` object with its rows, in an array of objects [..., 1]. Those
arrays are indexed, stacked and joined like any others, and take only the memory of the real items.
"""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from paceline.core.compression import Steps
from paceline.core.data import Observations, observation_names
from paceline.core.task import MASK, Table, Task

SIZE_BITS = 3  # A padded size has this many significant bits, so that few shapes occur and little is wasted.


def packed(rows: np.ndarray, counts: Sequence[int]) -> np.ndarray:
    """Turns the rows of N sets, which lie one after the other, into an array of objects [N, 1]."""
    data, row_bytes = rows.tobytes(), rows.shape[1] * rows.itemsize
    blocks, start = np.empty((len(counts), 1), object), 0
    for index, count in enumerate(counts):
        blocks[index, 0] = data[start : (start := start + count * row_bytes)]
    return blocks


def padded(observation: Observations, task: Task) -> Observations:
    """Returns the observation as networks take it, with each varying set as [..., rows, 1 + columns].

    The first column is 1 in a real row, and a row of padding is all zeros. The picked set also gives a mask.
    A set that is padded already stays as it is.
    """
    if not (
        names := [name for name in task.varying if name in observation and observation[name].dtype == object]
    ):
        return observation
    dense = observation | {name: _padded(observation[name], task.tables[name]) for name in names}
    return with_picking_mask(dense, task)


def padded_steps(steps: Steps, task: Task) -> Steps:
    """Pads the sets of a batch or a rollout, in its observations and the next ones to the same size."""
    if not task.varying:
        return steps
    sides: dict[str, Any] = {side: getattr(steps, side) for side in observation_names(steps)}
    both = padded({name: np.stack([side[name] for side in sides.values()]) for name in task.varying}, task)
    for index, side in enumerate(sides):
        sides[side] = sides[side] | {name: arrays[index] for name, arrays in both.items()}
    return type(steps)(**steps._asdict() | sides)


def with_picking_mask(observation: dict[str, Any], task: Task, xp: ModuleType = np) -> dict[str, Any]:
    """Adds to a padded observation the mask of the rows that may be picked, if their number varies.

    A last observation may allow no item, and then allows each. An empty set allows its first row.
    """
    if task.picks is None or task.picks not in task.varying:
        return observation
    items = observation[task.picks]
    allowed = present = items[..., 0] > 0
    if task.tables[task.picks].masked:
        allowed = (items[..., -1] > 0) | (present & (items[..., -1].sum(-1) == 0)[..., None])
    return observation | {MASK: allowed | (xp.ones_like(items[..., 0]).cumsum(-1) == 1) & ~present}


def _padded(blocks: np.ndarray, table: Table) -> np.ndarray:
    held = blocks.ravel().tolist()
    counts = np.fromiter(map(len, held), np.int64, len(held)) // table.row_bytes
    largest = int(counts.max(initial=1))
    step = 1 << max(0, largest.bit_length() - SIZE_BITS)
    present = np.arange(min(largest + -largest % step, table.most)) < counts[:, None]
    dense = np.zeros((*present.shape, 1 + table.columns), table.dtype)
    dense[..., 0] = present
    dense[present, 1:] = np.frombuffer(b"".join(held), table.dtype).reshape(-1, table.columns)
    return dense.reshape(*blocks.shape[:-1], *dense.shape[1:])
