"""What the data paths of off-policy algorithms share: batches of transitions or sequences, in groups."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from paceline.actors.sequences import SequenceWriter
from paceline.actors.transitions import TransitionWriter
from paceline.core.algorithm import ReplayNeeds
from paceline.core.errors import UsageError
from paceline.core.protocols import Writer
from paceline.core.recurrence import recurrence_of
from paceline.platform.data_paths.base import DataPath

MAX_GROUP_BYTES = 64 << 20
BURN_IN = 8


@dataclass(frozen=True)
class OffPolicyPath(DataPath):
    """A data path whose learner may train on a step many times, whether it comes from replay or a dataset."""

    max_chunks_per_grant = math.inf
    publishing_share = 0.02

    needs: ReplayNeeds

    def dataset_writer(self) -> Writer:
        return self._plain_writer()

    @property
    def _plain_writer(self) -> Callable[..., Writer]:
        sizes = self.algo.gamma, self.task.frame_stack, self.compressed_fields
        if recurrence := recurrence_of(self.algo):
            return partial(SequenceWriter, recurrence, *sizes)
        return partial(TransitionWriter, self.needs, *sizes)

    @property
    def _draws(self) -> int:
        """The transitions or sequences in one learner's share of a batch."""
        return self.algo.batch_size // self._steps_per_draw // self.learners

    @property
    def _steps_per_draw(self) -> int:
        return recurrence.length if (recurrence := recurrence_of(self.algo)) else 1

    @property
    def group_batches(self) -> int:
        return self.learner.group

    def choose_sizes(self, given: frozenset[str]) -> None:
        self._choose_memory(None, BURN_IN)
        if "algo.batch_size" not in given:
            self.algo.batch_size += -self.algo.batch_size % (self.learners * self._steps_per_draw)
        if "learner.group" not in given:
            fitting = MAX_GROUP_BYTES // (self.algo.batch_size * self.task.sample_bytes)
            self.learner.group = max(1, min(self.learner.group, fitting))

    def check(self) -> None:
        if recurrence_of(self.algo) and self.algo.batch_size % (self._steps_per_draw * self.learners):
            learners = f" times learner.count ({self.learners})" if self.learners > 1 else ""
            raise UsageError(
                f"algo.batch_size ({self.algo.batch_size}) counts the steps of whole sequences, so it must "
                f"be a multiple of algo.sequence_length ({self._steps_per_draw}){learners}. Change either."
            )
        if self.algo.batch_size % self.learners:
            raise UsageError(
                f"The learners take equal shares of a batch, so algo.batch_size ({self.algo.batch_size}) "
                f"must be a multiple of learner.count ({self.learners}). Change either."
            )
