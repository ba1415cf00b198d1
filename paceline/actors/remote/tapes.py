"""Gathers steps that arrive one by one, at any pace, into the columns of rollouts.

A tape is what an environment is to a vector: it takes one episode after the other. There are as many tapes as
episodes under way, which may be more or fewer than a rollout has columns.
"""

from abc import ABC, abstractmethod
from collections import defaultdict, deque
from time import monotonic

import numpy as np

from paceline.actors.turns import WAITING
from paceline.core.data import Rollout, map_arrays

Row = Rollout[np.ndarray]
"""One step, whose arrays have no axis for time or for environments."""
FLUSH_SECONDS = 1.0


class Tapes(ABC):
    """Holds rows until they make up a rollout of `length` steps and `width` columns."""

    def __init__(self, length: int, width: int) -> None:
        self.length, self.width = length, width
        self.rows = 0

    @abstractmethod
    def add(self, tape: int, row: Row) -> None: ...

    @property
    @abstractmethod
    def is_ready(self) -> bool: ...

    @abstractmethod
    def take(self) -> tuple[int, list[list[Row]]]:
        """Returns the number of the writer that the next rollout is for, and its columns."""


class KeptColumns(Tapes):
    """For writers that join each rollout to the one before, so that a tape must stay in its column.

    Every `width` tapes have a writer of their own. Their rollout is due once any column is full or stale.
    """

    def __init__(self, length: int, width: int) -> None:
        super().__init__(length, width)
        self._tapes: defaultdict[int, list[Row]] = defaultdict(list)
        self._due: dict[int, float] = {}

    def add(self, tape: int, row: Row) -> None:
        self._tapes[tape].append(row)
        self.rows += 1
        self._schedule(tape)

    @property
    def is_ready(self) -> bool:
        return bool(self._due) and min(self._due.values()) <= monotonic()

    def take(self) -> tuple[int, list[list[Row]]]:
        writer, columns = min(self._due, key=self._due.__getitem__), []
        del self._due[writer]
        for tape in range(writer * self.width, (writer + 1) * self.width):
            columns.append(self._tapes[tape][: self.length])
            del self._tapes[tape][: self.length]
            if self._tapes[tape]:
                self._schedule(tape)
        self.rows -= sum(map(len, columns))
        return writer, columns

    def _schedule(self, tape: int) -> None:
        due = monotonic() + (FLUSH_SECONDS if len(self._tapes[tape]) < self.length else 0)
        self._due[tape // self.width] = min(due, self._due.get(tape // self.width, due))


class DealtColumns(Tapes):
    """For learners that take each rollout on its own, where padding would waste a batch.

    Any tape's next steps can fill any column. The oldest go first, so that a slow simulator's are seen too.
    """

    def __init__(self, length: int, width: int) -> None:
        super().__init__(length, width)
        self._columns: deque[tuple[int, list[Row]]] = deque()
        self._open: dict[int, list[Row]] = {}

    def add(self, tape: int, row: Row) -> None:
        if tape not in self._open or len(self._open[tape]) == self.length:
            self._open[tape] = []
            self._columns.append((tape, self._open[tape]))
        self._open[tape].append(row)
        self.rows += 1

    @property
    def is_ready(self) -> bool:
        return self.rows >= self.length * self.width

    def take(self) -> tuple[int, list[list[Row]]]:
        taken = [self._columns.popleft() for _ in range(self.width)]
        for tape, column in taken:
            self.rows -= len(column)
            if self._open.get(tape) is column:
                del self._open[tape]
        return 0, [column for _, column in taken]


def no_transition(row: Row, mark: int) -> Row:
    return row._replace(reward=np.zeros_like(row.reward), episode_step=np.array(mark))


def as_rollout(columns: list[list[Row]], length: int) -> Rollout[np.ndarray]:
    """Pads the columns with rows in which they wait, as the agents of a game do between their moves."""
    filler = no_transition(next(column[-1] for column in columns if column), WAITING)
    rows = [column[t] if t < len(column) else filler for t in range(length) for column in columns]
    # A policy's extras may change after its warm-up, and the weights here change between any two steps.
    names = set.intersection(*(set(row.extras) for row in rows))
    rows = [
        r if len(r.extras) == len(names) else r._replace(extras={n: r.extras[n] for n in names}) for r in rows
    ]
    return map_arrays(lambda *each: np.array(each).reshape(length, len(columns), *np.shape(each[0])), *rows)
