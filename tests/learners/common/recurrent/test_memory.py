"""The recurrent layer against torch's own cells."""

import numpy as np
import pytest
import torch

from paceline.actors.acting import describe_previous
from paceline.core.recurrence import Recurrence
from paceline.core.task import PREVIOUS, Field, Task
from paceline.learners.common.inputs import PreviousStep
from paceline.learners.common.recurrent.lstm_unrolling import UnrolledLSTM
from paceline.learners.common.recurrent.memory import Memory
from tests.support.learning import DISCRETE, assert_close

STEPS, ENVS = 6, 3


@pytest.mark.parametrize("cell", ["gru", "lstm"])
def test_stepping_and_unrolling_equal_torchs_cell_with_resets(cell):
    torch.manual_seed(0)
    recurrence = Recurrence(cell, 5, STEPS, 0)
    memory, features, previous = (
        Memory(recurrence, DISCRETE, 7),
        torch.randn(STEPS, ENVS, 7),
        torch.randn(STEPS, ENVS, 4),
    )
    goes_on = (torch.rand(STEPS, ENVS, 1) > 0.3).float()
    start = state = expected = torch.randn(ENVS, recurrence.state_size)
    marked = torch.cat([previous, goes_on], 2)
    outputs, states = memory.unroll(features.flatten(0, 1), marked.flatten(0, 1), start)
    assert not goes_on.all()
    for t in range(STEPS):
        embedded, kept = memory.embedding(features[t]).relu(), expected * goes_on[t]
        seen = torch.cat([embedded, previous[t]], 1)
        expected = (
            memory.cell(seen, kept) if cell == "gru" else torch.cat(memory.cell(seen, kept.chunk(2, 1)), 1)
        )
        output, state = memory.step(features[t], marked[t], state)
        assert_close((state, output), (expected, torch.cat([expected[:, :5], embedded], 1)))
        assert_close((states.split(ENVS)[t], outputs.split(ENVS)[t]), (state, output))


def test_the_unrolled_lstms_gradient_is_the_derivative_of_its_outputs():
    torch.manual_seed(0)
    goes_on = (torch.rand(STEPS, ENVS, 1) > 0.3).double()
    shapes = (STEPS, ENVS, 12), (ENVS, 3), (ENVS, 3), (12, 3)
    from_inputs, *rest = (torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes)
    assert torch.autograd.gradcheck(UnrolledLSTM.apply, (from_inputs, goes_on, *rest))


def test_the_previous_step_is_one_hot_clipped_and_standardised():
    mixed = Task({PREVIOUS: Field((6,), "float32")}, 6, False, branches=(2, 3))
    previous = torch.from_numpy(
        describe_previous(np.float32([[1, 2, 1.5], [0, 0, -0.5], [0, 1, 0]]), np.array([30, 10, np.nan]))
    )
    previous, module = torch.cat([previous, torch.zeros(1, 6)]), PreviousStep(mixed, normalize=True)
    module.observe(previous, None)
    inputs = module(previous)
    assert_close(
        inputs[:, :-1],
        torch.tensor([[0, 1, 0, 0, 1, 1, 1], [1, 0, 1, 0, 0, -0.5, -1], [1, 0, 0, 1, 0, 0, 0], [0] * 7]),
    )
    assert inputs[:, -1].tolist() == [1, 1, 1, 0]
