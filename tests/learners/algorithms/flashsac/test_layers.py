"""FlashSAC's projection and batch statistics, by hand and against torch's own batch normalisation."""

import math

import pytest
import torch

from paceline.learners.algorithms.flashsac.layers import BatchNorm, RMSNorm, UnitLinear, project_weights
from paceline.learners.common.peers import Peers
from tests.support.learning import assert_close


def test_projection_gives_each_unit_length_one_and_leaves_a_bias():
    layer = UnitLinear((2,), 2, 2, bias=True)
    layer.weight.data = torch.tensor([[[3.0, 0], [4, -2]], [[5, 1], [12, 1]]])
    layer.bias.data.fill_(7)
    project_weights(layer)
    half = math.sqrt(0.5)
    assert_close(layer.weight, torch.tensor([[[0.6, 0], [0.8, -1]], [[5 / 13, half], [12 / 13, half]]]))
    assert (layer.bias == 7).all()


def test_projection_gives_gains_a_sum_of_squares_equal_to_their_width():
    batch, rms = BatchNorm((2,), 2), RMSNorm((), 2)
    batch.gain.data = torch.tensor([[[2.0, 0]], [[3, 1]]])
    batch.shift.data = torch.tensor([[[0.0, 2]], [[-2, 2]]])
    rms.gain.data = torch.tensor([[1.0, 7]])
    project_weights(torch.nn.ModuleList([batch, rms]))
    assert_close(batch.gain, torch.tensor([[[1, 0]], [[1, 1 / 3]]]))
    assert_close(batch.shift, torch.tensor([[[0, 1]], [[-2 / 3, 2 / 3]]]))
    assert_close(rms.gain, torch.tensor([[0.2, 1.4]]))
    assert_close(rms(torch.tensor([[2.0, -14]])), torch.tensor([[0.04, -1.96]]))


def test_batch_statistics_by_hand():
    layer, rows = BatchNorm((), 2), torch.tensor([[1.0, -10], [5, 30]])
    assert_close(layer(rows, Peers()), torch.tensor([[-1.0, -1], [1, 1]]))
    assert_close(layer(rows[:1], None), torch.tensor([[0.97 / 1.03**0.5, -10.1 / 4.99**0.5]]))
    assert_close(layer.statistics[:, 0], torch.tensor([[0.03, 0.1], [0.99 + 0.04, 0.99 + 4]]))


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_number_that_is_not_finite_stays_out_of_the_running_statistics(bad):
    layer = BatchNorm((), 2)
    layer(torch.tensor([[bad, -10], [5, 30]]), Peers())
    assert_close(layer.statistics[:, 0], torch.tensor([[0, 0.1], [1, 4.99]]))


def test_each_copy_has_the_output_and_the_gradients_of_torchs_batch_norm():
    random = torch.Generator().manual_seed(0)
    layer = BatchNorm((2,), 3)
    for parameter in layer.parameters():
        parameter.data.normal_(generator=random)
    rows, slopes = 3 * torch.randn(2, 2, 7, 3, generator=random) + 1
    sources = [rows.requires_grad_(), layer.gain, layer.shift]
    theirs = torch.stack(
        [
            torch.nn.functional.batch_norm(x, None, None, gain[0], shift[0], training=True)
            for x, gain, shift in zip(*sources, strict=True)
        ]
    )
    ours = layer(rows, Peers())
    assert_close(ours, theirs)
    assert_close(*(torch.autograd.grad((output * slopes).sum(), sources) for output in (ours, theirs)))
