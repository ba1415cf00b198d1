"""How replay is divided into shards, and what each shard is built from."""

from typing import NamedTuple

from paceline.buffers.growth import FULL_GROWTH, Growth
from paceline.buffers.records import TRANSITIONS, RowFormat
from paceline.core.seeding import Seeds
from paceline.core.task import Task


class ShardSettings(NamedTuple):
    """The arguments of `Replay`, for one shard."""

    task: Task
    capacity: int
    exponent: float
    seed: int
    generation: int
    compressed: tuple[str, ...]
    block_bytes: float
    growth: Growth = FULL_GROWTH
    rows: RowFormat = TRANSITIONS


class ShardLayout(NamedTuple):
    """The sizes and settings of a run's shards. It has none if its only store is in the learner's process."""

    task: Task
    capacities: tuple[int, ...] = ()
    priority_exponent: float = 0.0
    compressed: tuple[str, ...] = ()
    growth: Growth = FULL_GROWTH
    rows: RowFormat = TRANSITIONS
    """`capacities` and `growth` count rows, which may be sequences."""

    @property
    def capacity_in_steps(self) -> int:
        return sum(self.capacities) * self.rows.steps

    def settings(self, index: int, generation: int, seeds: Seeds, block_bytes: float) -> ShardSettings:
        """`generation` counts the shard's replacements, and `block_bytes` bounds its compressed frames."""
        return ShardSettings(
            self.task,
            self.capacities[index],
            self.priority_exponent,
            seeds.derive("shard", index, generation),
            generation,
            self.compressed,
            block_bytes,
            self.growth,
            self.rows,
        )
