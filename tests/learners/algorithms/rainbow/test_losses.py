"""The projection and Rainbow's losses, worked out on paper."""

from math import log

import pytest
import torch
from torch import tensor

from paceline.learners.algorithms.rainbow.losses import (
    categorical_loss,
    huber_td_loss,
    project,
    rescale,
    rescaled_td_loss,
    unscale,
)
from tests.support.learning import assert_close

SUPPORT = tensor([-2.0, 0, 2])


@pytest.mark.parametrize(
    ("reward", "discount", "expected"),
    [
        (0, 0, [0, 1, 0]),
        (-2, 0, [1, 0, 0]),
        (2, 0, [0, 0, 1]),
        (-99, 0, [1, 0, 0]),
        (99, 0, [0, 0, 1]),
        (0.5, 0, [0, 0.75, 0.25]),
        (0, 1, [0.2, 0.3, 0.5]),
        (1, 0.5, [0, 0.35, 0.65]),
        (1, 1, [0.1, 0.25, 0.65]),
    ],
)
def test_projection_on_an_atom_between_atoms_and_beyond_both_limits(reward, discount, expected):
    projected = project(reward + discount * SUPPORT[None], tensor([[0.2, 0.3, 0.5]]), SUPPORT)
    assert_close(projected, tensor([expected]))


def test_projection_equals_the_papers_equation_7_and_each_row_sums_to_one():
    support, generator = torch.linspace(-3, 7, 51), torch.Generator().manual_seed(0)
    atoms = torch.cat([support[:, None].expand(51, 51), 6 * torch.randn(20, 51, generator=generator)])
    probabilities = torch.randn(atoms.shape, generator=generator).softmax(1)
    shares = (1 - (atoms.clamp(-3, 7)[..., None] - support).abs() / 0.2).clamp(0, 1)
    projected = project(atoms, probabilities, support)
    assert_close(projected, (shares * probabilities[..., None]).sum(1))
    assert_close(projected.sum(1), torch.ones(71))
    assert (projected >= 0).all()


def test_the_loss_is_the_cross_entropy_and_the_priority_the_kl_divergence():
    logits, next_logits = tensor([[[0.25, 0.25, 0.5]], [[0.2, 0.3, 0.5]]]).log()
    loss, priority = categorical_loss(logits, next_logits, tensor([1.0]), tensor([0.5]), SUPPORT)
    assert loss.item() == pytest.approx(-0.35 * log(0.25) - 0.65 * log(0.5))
    assert priority.item() == pytest.approx(0.35 * log(0.35 / 0.25) + 0.65 * log(0.65 / 0.5), rel=1e-5)


def test_huber_loss_is_quadratic_within_one_and_linear_beyond():
    loss, priority = huber_td_loss(tensor([2.5, 4]), tensor([4.0, 9]), tensor([1.0, 1]), tensor([0.5, 0]))
    assert (loss.tolist(), priority.tolist()) == ([0.125, 2.5], [0.5, 3])


def test_value_rescaling_and_its_inverse():
    values = torch.tensor([0.0, 3, -8, 1e-6, 1e6])
    expected = torch.tensor([0, 1.003, -2.008, 5.01e-7, 1999.0005])
    torch.testing.assert_close(rescale(values), expected, atol=0, rtol=1e-6)
    torch.testing.assert_close(unscale(expected), values, atol=0, rtol=1e-6)


def test_the_rescaled_target_is_that_of_the_unscaled_return():
    q, next_q, reward, discount = torch.tensor([[1.0, 1], [1.003, 1.003], [6.5, 3], [0.5, 0]])
    loss, error = rescaled_td_loss(q, next_q, reward, discount)
    torch.testing.assert_close(error, torch.tensor([1.008, 0.003]))
    torch.testing.assert_close(loss, error.square() / 2)
