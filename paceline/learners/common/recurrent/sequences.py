"""Presents sequences from replay as a batch of n-step transitions, so that no learner needs a second update.

A sequence has T steps, of which the last L are trained on. The L * B transitions are ordered by time.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from paceline.core.algorithm import Algorithm, ReplayNeeds
from paceline.core.data import Batch, Sequences, map_arrays
from paceline.core.protocols import Update
from paceline.core.recurrence import Recurrence, recurrence_of
from paceline.core.task import MASK, Task
from paceline.learners.common.history import History
from paceline.learners.common.tensors import Tensors

MAX_SHARE = 0.9  # This is η of Kapturowski et al. 2019, section 2.3.


class SequenceReader:
    """Turns sequences into transitions whose observations carry their history, and priorities back again.

    The place of each padded step is taken by a real step of the same sequence, with a weight of 0, so that
    every row is one that the networks can take.
    """

    def __init__(self, recurrence: Recurrence, n_step: int, frame_stack: int) -> None:
        self._burn_in, self._length = recurrence.burn_in, recurrence.length
        self._n_step, self._frame_stack = min(n_step, recurrence.length), frame_stack

    def update(
        self, update: Callable[[Batch[Tensor]], Update[Tensor]], sequences: Sequences[Tensor]
    ) -> Update[Tensor]:
        """Makes a learner's update on the sequences, and returns one priority for each."""
        metrics, priorities = update(self.transitions(sequences))
        return Update(metrics, None if priorities is None else self.priorities(priorities, sequences))

    def transitions(self, sequences: Sequences[Tensor]) -> Batch[Tensor]:
        """Returns a batch in which each observation is a `History`."""
        steps = self._observations(sequences)
        masks = {MASK: steps.pop(MASK)} if MASK in steps else {}
        return self._transitions(
            sequences, lambda rows: History(steps, sequences.state, rows, self._at(rows, masks, sequences))
        )

    def plain_transitions(self, group: Sequences[Tensor]) -> Batch[Tensor]:
        """Returns the real transitions [1, ...] of a group [K, B, ...] with ordinary observations."""
        sequences = map_arrays(lambda tensor: tensor.flatten(0, 1), group)
        steps = self._observations(sequences)
        plain = self._transitions(sequences, lambda rows: self._at(rows, steps, sequences))
        real = (self._time(sequences) < self._lengths(sequences)).flatten().nonzero().T
        return map_arrays(lambda tensor: tensor[real], plain)

    def priorities(self, errors: Tensor, sequences: Sequences[Tensor]) -> Tensor:
        """Returns η max δ + (1 - η) mean δ [B] over each sequence's real steps, given the errors [L * B]."""
        real = self._time(sequences) < self._lengths(sequences)
        errors = errors.view(real.shape).where(real, 0)
        return MAX_SHARE * errors.amax(0) + (1 - MAX_SHARE) * errors.sum(0) / real.sum(0)

    def _transitions(self, sequences: Sequences[Tensor], observe: Callable[[Tensor], Any]) -> Batch[Tensor]:
        """Returns n-step transitions, whose returns stop at a sequence's end. `observe` is given rows."""
        time, lengths = self._time(sequences), self._lengths(sequences)
        step, column = time % lengths, torch.arange(len(lengths), device=lengths.device)
        actions, rewards, discounts = (
            tensor[:, self._burn_in :].transpose(0, 1).flatten(0, 1)
            for tensor in (sequences.action, sequences.reward, sequences.discount)
        )

        def rows(step: Tensor) -> Tensor:
            return (step * len(lengths) + column).flatten()

        reward, discount = rewards.index_select(0, rows(step)), discounts.index_select(0, rows(step))
        for ahead in range(1, self._n_step):
            inside, later = (step + ahead < lengths).flatten(), rows((step + ahead).minimum(lengths - 1))
            reward = reward + inside * discount * rewards.index_select(0, later)
            discount = discount * discounts.index_select(0, later).where(inside, 1)
        following = rows((step + self._n_step).minimum(lengths))
        weight = (sequences.weight * (time < lengths)).flatten()
        action = actions.index_select(0, rows(step))
        return Batch(observe(rows(step)), action, reward, discount, observe(following), weight)

    def _observations(self, sequences: Sequences[Tensor]) -> Tensors:
        """Returns all the observations [(T + 1) * B, ...], with their frames stacked."""
        count = self._burn_in + self._length + 1

        def stack(joined: Tensor) -> Tensor:
            frames = joined.unflatten(1, (count + self._frame_stack - 1, -1)).transpose(0, 1)
            return torch.cat([frames[age : age + count] for age in range(self._frame_stack)], 2).flatten(0, 1)

        return {name: stack(joined) for name, joined in sequences.observation.items()}

    def _at(self, rows: Tensor, steps: Tensors, sequences: Sequences[Tensor]) -> Tensors:
        burnt = self._burn_in * len(sequences.end)
        return {name: values[burnt:].index_select(0, rows) for name, values in steps.items()}

    def _time(self, sequences: Sequences[Tensor]) -> Tensor:
        return torch.arange(self._length, device=sequences.end.device)[:, None]

    def _lengths(self, sequences: Sequences[Tensor]) -> Tensor:
        return sequences.end - self._burn_in


def reader_for(config: Algorithm, task: Task) -> SequenceReader | None:
    """Returns None unless the algorithm trains on sequences from replay."""
    if (recurrence := recurrence_of(config)) and isinstance(needs := config.buffer(), ReplayNeeds):
        return SequenceReader(recurrence, needs.n_step, task.frame_stack)
    return None
