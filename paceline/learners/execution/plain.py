"""The plain executor, which runs a learner's updates as they are written. The faster ones build on it."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from typing import Any

from paceline.learners.common.learner import TorchLearner
from paceline.learners.common.recurrent.sequences import SequenceReader
from paceline.learners.common.tensors import Tensors, Uploaded

PRIORITIES = ""  # This key holds the priorities among an update's results. No metric is nameless.
Part = Callable[..., Tensors]
"""A whole update, or a part of one, that runs the same tensor operations whenever its phase is the same."""


class Executor:
    """Runs a group's updates. A subclass changes how `call` runs a part, and not what the part computes."""

    def __init__(self, learner: TorchLearner, reader: SequenceReader | None) -> None:
        """Sequences from replay need their `reader`."""
        self.learner, self.reader = learner, reader
        self.warnings: dict[str, str] = {}
        """The reasons, by topic, why updates run in a slower way than was asked for."""

    def run(self, batches: Iterable[Uploaded]) -> Iterator[Tensors]:
        """Yields each update's metrics and priorities. The caller counts it before asking for the next."""
        for batch in batches:
            phase = self.learner.phase()
            self.learner.capturer = self.call if phase is None else None
            yield self.update(batch, None) if phase is None else self.call(self.update, batch, phase)

    def update(self, batch: Any, phase: Hashable) -> Tensors:
        update = partial(self.learner.update_in_phase, phase=phase)
        metrics, priorities = self.reader.update(update, batch) if self.reader else update(batch)
        return metrics if priorities is None else metrics | {PRIORITIES: priorities}

    def call(self, part: Part, argument: Any, *phase: Hashable) -> Tensors:
        """Returns `part(argument, *phase)`, in tensors that later calls leave alone."""
        return part(argument, *phase)

    def release(self) -> None:
        """Drops whatever makes updates faster, and runs them plainly from now on."""
