"""One shard of prioritized replay (Schaul et al. 2016, the proportional variant)."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from paceline.buffers.even_masses import EvenMasses
from paceline.buffers.growth import FULL_GROWTH, Growth
from paceline.buffers.records import TRANSITIONS, RowFormat
from paceline.buffers.storage import Storage
from paceline.core.algorithm import MIN_PRIORITY
from paceline.core.data import Chunk, Drawn, State, Transitions
from paceline.core.task import Task

if TYPE_CHECKING:
    from paceline.buffers.tree import SumTree

KEYS_PER_GENERATION = 1 << 44


class Sample(NamedTuple):
    """Transitions drawn from one shard, with the keys by which their priorities are updated."""

    batch: Drawn
    keys: np.ndarray
    probabilities: np.ndarray
    """The probability of drawing each transition from this shard."""


class Replay:
    """One shard of replay, which draws transitions in proportion to their mass.

    A transition's mass is its priority to the power `exponent`, so an exponent of 0 gives uniform replay.
    """

    def __init__(
        self,
        task: Task,
        capacity: int,
        exponent: float,
        seed: int,
        generation: int = 0,
        compressed: tuple[str, ...] = (),
        block_bytes: float = math.inf,
        growth: Growth = FULL_GROWTH,
        rows: RowFormat = TRANSITIONS,
    ) -> None:
        """`compressed` names the fields that are kept compressed, in at most `block_bytes` of memory."""
        # A replacement shard has its own keys, so it ignores late priorities meant for the dead one.
        first_key = generation * KEYS_PER_GENERATION
        self._storage = Storage(task, capacity, first_key, compressed, block_bytes, rows)
        self._tree = _sum_tree(capacity) if exponent else EvenMasses(self._storage)
        self._exponent = exponent
        self._growth = growth
        self._rng = np.random.default_rng(seed)
        self.max_mass = 1.0

    @property
    def size(self) -> int:
        return self._storage.size

    @property
    def mass(self) -> float:
        return self._tree.total

    @property
    def short_of_memory(self) -> bool:
        return self._storage.short_of_memory

    def masses(self) -> np.ndarray:
        """Returns a copy of every stored transition's mass, oldest first."""
        return self._tree.masses[self._slots(self._storage.first_key, self._storage.next_key)]

    def add(self, chunk: Chunk) -> None:
        assert isinstance(chunk.data, Transitions)
        priorities = chunk.data.rows.priority
        masses = np.where(np.isfinite(priorities), self._masses(priorities), self.max_mass)
        before = self.size
        self._append(chunk.data, masses, chunk.sender)
        allowed = max(self._growth.min_size, before + math.ceil(self._growth.share * chunk.data.size))
        if self.size > allowed:
            oldest = self._storage.first_key
            self._storage.forget(self.size - allowed)
            self._clear_masses_from(oldest)

    def sample(self, count: int) -> Sample:
        """Draws one transition from each of `count` equal slices of the mass. The shard must hold some."""
        total = self._tree.total
        slots = self._tree.find((np.arange(count) + self._rng.random(count)) * (total / count))
        return Sample(
            self._storage.gather(slots), self._storage.keys_of(slots), self._tree.masses[slots] / total
        )

    def update_priorities(self, keys: np.ndarray, priorities: np.ndarray) -> None:
        """Ignores keys overwritten since they were drawn, and priorities that are not finite."""
        usable = (keys >= self._storage.first_key) & (keys < self._storage.next_key) & np.isfinite(priorities)
        masses = self._masses(priorities[usable])
        self._tree.set(keys[usable] % self._storage.capacity, masses)
        self.max_mass = float(masses.max(initial=self.max_mass))

    def state(self) -> State:
        """Returns the shard's state without its transitions, which `read` returns piece by piece."""
        return {**self._storage.state(), "max_mass": self.max_mass, "rng": self._rng.bit_generator.state}

    def read(self, first_key: int, end_key: int) -> tuple[int, Transitions]:
        """Returns the first key of this range that is still stored, and the transitions from there on.

        The transitions carry their masses in place of priorities.
        """
        first_key = max(first_key, self._storage.first_key)
        slots = self._slots(first_key, end_key)
        return first_key, self._storage.read(slots, self._tree.masses[slots])

    def restore(self, state: State) -> None:
        """Takes the state of a shard of the same capacity. `put_back` then restores its transitions."""
        self._storage.restore(state)
        self.max_mass, self._rng.bit_generator.state = state["max_mass"], state["rng"]

    def put_back(self, first_key: int, piece: Transitions) -> None:
        oldest = self._storage.first_key
        self._storage.put_back(first_key, piece)
        self._set_masses(oldest, first_key, piece.rows.priority)

    def adopt(self, piece: Transitions, sender: str) -> None:
        """Adds transitions that another shard's `read` returned, keeping their masses."""
        self.max_mass = float(piece.rows.priority.max(initial=self.max_mass))
        self._append(piece, piece.rows.priority, sender)

    def _append(self, transitions: Transitions, masses: np.ndarray, sender: str) -> None:
        if not transitions.size:
            return
        storage = self._storage
        if not storage.fits(transitions):
            middle = transitions.size // 2
            for half in (slice(middle), slice(middle, None)):
                self._append(transitions.subset(half), masses[half], sender)
            return
        first_key, next_key = storage.first_key, storage.next_key
        storage.append(transitions, sender)
        self._set_masses(first_key, next_key, masses)

    def _set_masses(self, oldest: int, first_new: int, masses: np.ndarray) -> None:
        """Updates the tree after a write from key `first_new`, before which the first key was `oldest`."""
        self._clear_masses_from(oldest)
        kept = max(first_new, self._storage.first_key)  # A lack of memory can evict even the newest.
        self._tree.set(self._slots(kept, first_new + len(masses)), masses[kept - first_new :])

    def _clear_masses_from(self, oldest: int) -> None:
        evicted = self._slots(oldest, self._storage.first_key)
        self._tree.set(evicted, np.zeros(len(evicted)))

    def _slots(self, first_key: int, end_key: int) -> np.ndarray:
        return np.arange(first_key, end_key) % self._storage.capacity

    def _masses(self, priorities: np.ndarray) -> np.ndarray:
        return np.maximum(priorities, MIN_PRIORITY, dtype=np.float64) ** self._exponent


def _sum_tree(capacity: int) -> "SumTree":
    from paceline.buffers.tree import SumTree  # Numba takes longer to load than all else in a shard.

    return SumTree(capacity)
