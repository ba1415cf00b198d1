"""The plain executor, which runs a learner's updates as they are written. The faster ones build on it."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from typing import Any

import optree

from paceline.learners.common.learner import TorchLearner
from paceline.learners.common.tensors import Tensors, Uploaded

PRIORITIES = ""  # This key holds the priorities among an update's results. No metric is nameless.
Part = Callable[..., Tensors]
"""A whole update, or a part of one, that runs the same tensor operations whenever its phase is the same."""


def kind_of(part: Part, argument: Any) -> Hashable:
    return part, *[tensor.shape for tensor in optree.tree_leaves(argument)]


class Executor:
    """Runs a group's updates. A subclass changes how `call` runs a part, and not what the part computes."""

    def __init__(self, learner: TorchLearner) -> None:
        self.learner = learner
        self.update: Part = partial(_whole_update, learner)
        self.released = False
        self.warnings: dict[str, str] = {}
        """The reasons, by topic, why updates run in a slower way than was asked for."""

    @property
    def compiled(self) -> bool:
        return False

    def run(self, batches: Iterable[Uploaded], env_steps: int) -> Iterator[Tensors | None]:
        """Yields each update's results, or None while it waits. The caller counts each update at once."""
        for batch in batches:
            self.rehearse(batch)
            phase = self.learner.phase()
            self.learner.capturer = self.call if phase is None else None
            yield self.update(batch, None) if phase is None else self.call(self.update, batch, phase)

    def rehearse(self, batch: Uploaded) -> None:
        """Runs before each update, and leaves the learner as it was."""

    def call(self, part: Part, argument: Any, *phase: Hashable) -> Tensors:
        """Returns `part(argument, *phase)`, in tensors that later calls leave alone."""
        return part(argument, *phase)

    def release(self) -> None:
        """Drops whatever makes updates faster, and runs them plainly from now on."""
        self.released = True

    def phases_of(self, counts: range) -> dict[Hashable, list[int]]:
        """Sorts these counts of updates by the phase that the learner has at each."""
        learner, now, phases = self.learner, self.learner.updates, defaultdict(list)
        for learner.updates in counts:
            phases[learner.phase()].append(learner.updates)
        learner.updates = now
        return {phase: found for phase, found in phases.items() if phase is not None}


def _whole_update(learner: TorchLearner, batch: Any, phase: Hashable) -> Tensors:
    metrics, priorities = learner.update_in_phase(batch, phase)
    return metrics if priorities is None else metrics | {PRIORITIES: priorities}
