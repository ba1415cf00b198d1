"""The settings of an algorithm that can remember, and what the rest of a run derives from them."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from paceline.core.algorithm import Algorithm
from paceline.core.settings import Count, Natural
from paceline.core.task import PREVIOUS, Field, Task

STATE = "state"
"""The name of a recurrent policy's state, among its extras too. There it is the state before the step."""
FRAME_IDS_PER_STEP = 1 << 20
"""The ids of a sequence's frames rise by this much with each step, so that a shard can tell their age."""


class Recurrence(NamedTuple):
    """The sizes of a recurrent layer, and of the sequences that it is trained on."""

    cell: Literal["gru", "lstm"]
    width: int
    length: int
    """The number of steps in a sequence that are trained on."""
    burn_in: int

    @property
    def state_size(self) -> int:
        return self.width * (2 if self.cell == "lstm" else 1)

    @property
    def steps(self) -> int:
        return self.burn_in + self.length

    @property
    def stride(self) -> int:
        """The steps from the start of one sequence in replay to the next, so that they overlap by half."""
        return math.ceil(self.length / 2)


@dataclass
class RecurrentAlgorithm(Algorithm):
    """An algorithm whose `Encoder` gets a recurrent layer when `recurrent` is set."""

    structure = (*Algorithm.structure, "recurrent", "memory_width")

    recurrent: Literal["gru", "lstm"] | None = None
    """The recurrent layer that follows the encoder, and also sees the previous action and reward. With
    `null`, the networks are feed-forward, and the next three settings are ignored."""
    memory_width: Count | None = None
    """The width of the recurrent layer. `null` gives 64, or 128 with small images and 512 with large ones."""
    sequence_length: Count | None = None
    """The number of consecutive steps that gradients flow through. `null` gives 16, or 64 for Rainbow
    without images. For A3C and PPO a sequence is a rollout, so this is the same as `actors.rollout`."""
    burn_in: Natural | None = None
    """The number of steps before each sequence from replay that only bring the stored state up to date.
    `null` gives 8, or half of a shorter sequence. A3C and PPO need none, as their states are fresh."""

    def usual_sequence_length(self, task: Task) -> int:
        """Returns the length of the sequences in replay, if `sequence_length` is not set."""
        return 16


def remembers(algo: Algorithm) -> bool:
    return isinstance(algo, RecurrentAlgorithm) and algo.recurrent is not None


def recurrence_of(algo: Algorithm) -> Recurrence | None:
    """Returns None for a feed-forward algorithm. The sizes of a recurrent one must have been chosen."""
    if not (isinstance(algo, RecurrentAlgorithm) and algo.recurrent):
        return None
    assert algo.memory_width and algo.sequence_length and algo.burn_in is not None
    return Recurrence(algo.recurrent, algo.memory_width, algo.sequence_length, algo.burn_in)


def task_seen_by(algo: Algorithm, task: Task) -> Task:
    """Says how the algorithm takes images, and adds the previous step if it remembers."""
    added = {PREVIOUS: Field((math.prod(task.action_shape) + 3,), "float32")} if remembers(algo) else {}

    def seen(own: Task) -> Task:
        return replace(own, raw_images=not algo.normalize_images, fields=own.fields | added)

    return replace(seen(task), members={name: seen(own) for name, own in task.members.items()})
