"""Sequences as n-step transitions, with literal values."""

import pytest
import torch

from paceline.core.data import Sequences, select
from paceline.core.recurrence import Recurrence
from paceline.core.task import VECTOR
from paceline.learners.common.recurrent.sequences import SequenceReader

READER = SequenceReader(Recurrence("gru", 1, length=3, burn_in=1), n_step=2, frame_stack=2)
# The first sequence is full. The second terminates after two steps, and its padding holds nonsense.
SEQUENCES = Sequences(
    observation={VECTOR: torch.tensor([[0.0, 1, 2, 3, 4, 5], [10, 11, 12, 13, 14, 99]])},
    action=torch.tensor([[7, 0, 1, 2], [7, 3, 4, 99]]),
    reward=torch.tensor([[7.0, 1, 2, 4], [7, 8, 16, 99]]),
    discount=torch.tensor([[0.5, 0.5, 0.5, 0.5], [0.5, 0.5, 0, 99]]),
    end=torch.tensor([4, 3]),
    state=torch.zeros(2, 1),
    weight=torch.tensor([1, 0.25]),
)


def test_returns_stop_at_the_sequences_end_and_padding_is_replaced():
    batch = READER.transitions(SEQUENCES)
    assert batch.action.tolist() == [0, 3, 1, 4, 2, 3]
    assert batch.reward.tolist() == [1 + 1, 8 + 8, 2 + 2, 16, 4, 8 + 8]
    assert batch.discount.tolist() == [0.25, 0, 0.25, 0, 0.5, 0]
    assert batch.weight.tolist() == [1, 0.25, 1, 0.25, 1, 0]
    steps = batch.observation.steps[VECTOR][2:]
    assert steps[batch.observation.rows].tolist() == [[1, 2], [11, 12], [2, 3], [12, 13], [3, 4], [11, 12]]
    assert steps[batch.next_observation.rows][:, 1].tolist() == [4, 14, 5, 14, 5, 14]


def test_statistics_see_only_the_real_transitions():
    plain, batch = select(READER.plain_transitions(select(SEQUENCES, None)), 0), READER.transitions(SEQUENCES)
    assert plain.observation[VECTOR][:, 1].tolist() == [2, 12, 3, 13, 4]
    assert plain.reward.equal(batch.reward[:5])


def test_a_sequences_priority_mixes_the_largest_and_the_mean_error_of_its_real_steps():
    priorities = READER.priorities(torch.tensor([1.0, 2, 6, 4, 2, 99]), SEQUENCES)
    assert priorities.tolist() == pytest.approx([0.9 * 6 + 0.1 * 3, 0.9 * 4 + 0.1 * 3])
