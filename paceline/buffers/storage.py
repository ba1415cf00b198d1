"""Preallocated rings of transitions and of the frames that they refer to."""

import math

import numpy as np

from paceline.buffers.frames import FrameRing
from paceline.buffers.records import TRANSITIONS, RowFormat, frame_capacity, record_dtype
from paceline.core.data import (
    AnyRows,
    Drawn,
    State,
    Transitions,
    as_batch,
    frames_used,
    observation_names,
    select,
)
from paceline.core.task import Task

MAX_SENDERS = 4096
FRAMES_RELEASED_AT_ONCE = 8


class Storage:
    """Holds the transitions with keys in [first_key, next_key), first in, first out. No key is reused.

    Frames are numbered as they are written. A chunk repeats the few frames that it shares with its sender's
    previous chunk, so it can go to any shard. A shard that already has them does not store them again.
    If `rows` says so, whole sequences take the place of transitions.
    """

    def __init__(
        self,
        task: Task,
        capacity: int,
        first_key: int = 0,
        compressed: tuple[str, ...] = (),
        block_bytes: float = math.inf,
        rows: RowFormat = TRANSITIONS,
    ) -> None:
        """When the `compressed` fields take more than `block_bytes`, the oldest transitions leave early."""
        self.capacity = capacity
        self.first_key = self.next_key = first_key
        self._frame_capacity = frame_capacity(task, capacity, rows)
        self._next_frame = 0
        self._released = 0  # The frames below this number were given up for lack of memory.
        self._frames = FrameRing(task, self._frame_capacity, compressed, block_bytes)
        self._newest_key_using = np.full(self._frame_capacity, -1)
        self._records = np.zeros(capacity, record_dtype(task, rows))
        self._kind, self._reach = rows.kind, rows.reach(task.frame_stack)
        # Each sender has two rows: the ids of its recent frames, and their numbers here.
        self._recent: dict[str, np.ndarray] = {}

    @property
    def size(self) -> int:
        return self.next_key - self.first_key

    @property
    def short_of_memory(self) -> bool:
        """Whether frames compress so badly that fewer than `capacity` transitions are kept."""
        return self._released > max(0, self._next_frame - self._frame_capacity)

    def fits(self, transitions: Transitions) -> bool:
        """Returns whether `append` can take these transitions without overwriting their own frames."""
        return transitions.size <= self.capacity and len(transitions.frame_ids) <= self._frame_capacity // 2

    def append(self, transitions: Transitions, sender: str) -> None:
        numbers = self._number_frames(transitions.frame_ids, sender)
        fresh = numbers >= self._next_frame
        if fresh.any():
            # When frames run out first, the transitions that need the oldest ones go with them.
            self._evict_transitions_using(numbers[fresh])
        self._next_frame += int(fresh.sum())
        self._frames.write(numbers[fresh], select(transitions.frames, fresh))

        rows = transitions.rows
        ids = {
            name: np.searchsorted(transitions.frame_ids, getattr(rows, name))
            for name in observation_names(rows)
        }
        rows = rows._replace(**{name: numbers[index] for name, index in ids.items()})
        self._write_rows(self.next_key, rows)
        self.next_key += transitions.size
        self.first_key = max(self.first_key, self.next_key - self.capacity)
        self._keep_within_memory()

    def _keep_within_memory(self) -> None:
        """Drops the oldest frames, and the transitions that need them, until the rest fit in memory."""
        while self._frames.over_limit and self._released < self._next_frame:
            oldest = max(self._released, self._next_frame - self._frame_capacity)
            self._released = min(oldest + FRAMES_RELEASED_AT_ONCE, self._next_frame)
            numbers = np.arange(oldest, self._released)
            self._evict_transitions_using(numbers)
            self._frames.release(numbers)

    def forget(self, count: int) -> None:
        """Drops the `count` oldest transitions."""
        self.first_key += count

    def keys_of(self, slots: np.ndarray) -> np.ndarray:
        return self.first_key + (slots - self.first_key) % self.capacity

    def gather(self, slots: np.ndarray) -> Drawn:
        return as_batch(self._rows(slots, np.zeros(0)), self._frames.stack)

    def read(self, slots: np.ndarray, priorities: np.ndarray) -> Transitions:
        """Returns a self-contained copy of these slots, with the frames' numbers here as frame ids."""
        rows = self._rows(slots, priorities)
        numbers = np.unique(frames_used(rows))
        return Transitions(rows, numbers, self._frames.read(numbers))

    def _rows(self, slots: np.ndarray, priorities: np.ndarray) -> AnyRows:
        records = self._records.take(slots)
        return self._kind._make([*(records[name].copy() for name in self._kind._fields[:-1]), priorities])

    def put_back(self, first_key: int, transitions: Transitions) -> None:
        """Writes transitions that `read` returned back to the same slots. Call it after `restore`."""
        self._frames.write(transitions.frame_ids, transitions.frames)
        self._write_rows(first_key, transitions.rows)
        self._keep_within_memory()

    def state(self) -> State:
        counters = {"first_key": self.first_key, "next_key": self.next_key, "next_frame": self._next_frame}
        return {**counters, "released": self._released, "recent": dict(self._recent)}

    def restore(self, state: State) -> None:
        self.first_key, self.next_key = state["first_key"], state["next_key"]
        self._next_frame, self._recent = state["next_frame"], dict(state["recent"])
        self._released = state["released"]

    def _number_frames(self, ids: np.ndarray, sender: str) -> np.ndarray:
        """Returns each frame's number: its old one if the sender sent it lately, or else a new one."""
        known = self._recent.pop(sender, np.zeros((2, 0), np.int64))
        # Only the newest quarter is reused, since a transition leaves with the oldest of its frames.
        held = self._next_frame - self._released if self.short_of_memory else self._frame_capacity
        known = known[:, (known[0] >= ids[0] - self._reach) & (known[1] >= self._next_frame - held // 4)]
        _, here, there = np.intersect1d(ids, known[0], assume_unique=True, return_indices=True)
        numbers = np.full(len(ids), -1)
        numbers[here] = known[1, there]
        fresh = numbers < 0
        numbers[fresh] = self._next_frame + np.arange(fresh.sum())
        self._recent[sender] = np.concatenate([known, [ids[fresh], numbers[fresh]]], axis=1)
        # The oldest sender is forgotten, as a replaced actor never returns.
        if len(self._recent) > MAX_SENDERS:
            del self._recent[next(iter(self._recent))]
        return numbers

    def _evict_transitions_using(self, numbers: np.ndarray) -> None:
        newest_key = int(self._newest_key_using[numbers % self._frame_capacity].max())
        self.first_key = max(self.first_key, newest_key + 1)

    def _write_rows(self, first_key: int, rows: AnyRows) -> None:
        keys = np.arange(first_key, first_key + len(rows.reward))
        for name in rows._fields[:-1]:
            self._records[name][keys % self.capacity] = getattr(rows, name)
        used = frames_used(rows)
        np.maximum.at(self._newest_key_using, used.ravel() % self._frame_capacity, keys.repeat(used.shape[1]))
