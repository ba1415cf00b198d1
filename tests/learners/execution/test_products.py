"""Large products on oneDNN against torch's own."""

import numpy as np
import pytest
import torch

from paceline.learners.execution import products, recorded
from tests.support.learning import assert_close, tensors


@pytest.fixture(autouse=True)
def calls(monkeypatch):
    """Sends products of any size to oneDNN on any processor, and lists their shapes."""
    shapes, real = [], products.onednn_linear
    monkeypatch.setattr(products, "onednn_linear", lambda x, *rest: shapes.append(x.shape) or real(x, *rest))
    monkeypatch.setattr(products, "LEAST_MULTIPLY_ADDS", 1)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"cpu_name": "AMD EPYC", "avx512_f": True})
    return shapes


LAYOUTS = [lambda x: x, lambda x: x.mT.contiguous().mT, lambda x: x.repeat(1, 1, 2)[..., : x.shape[-1]]]


@pytest.mark.parametrize("left_layout", LAYOUTS)
@pytest.mark.parametrize("right_layout", LAYOUTS)
def test_products_of_whole_numbers_are_exact_in_every_layout(left_layout, right_layout, calls):
    left, right = (
        left_layout(torch.arange(24.0).view(2, 3, 4)),
        right_layout(torch.arange(40.0).view(2, 4, 5)),
    )
    bias = torch.arange(10.0).view(2, 1, 5)

    def multiply():
        single = left[1] @ right[1], torch.addmm(bias[1, 0], left[1], right[1])
        return *single, left @ right, torch.baddbmm(bias, left, right)

    with products.fast_products():
        fast = multiply()
    assert len(calls) == 6
    assert all(map(torch.equal, fast, multiply()))


def test_other_products_are_left_to_torch(calls, monkeypatch):
    x = torch.ones(2, 2)
    with products.fast_products():
        assert torch.addmm(x, x, x, beta=3, alpha=2)[0, 0] == 7
        assert (x.double() @ x.double())[0, 0] == 2
    monkeypatch.setattr(products, "onednn_linear", None)
    with products.fast_products():
        assert (x @ x)[0, 0] == 2
    assert not calls


@pytest.mark.parametrize(
    "processor", [{"cpu_name": "Intel Xeon", "avx512_f": True}, {"cpu_name": "AMD EPYC"}]
)
def test_other_processors_keep_torchs_products(calls, monkeypatch, processor):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: processor)
    with products.fast_products():
        assert (torch.ones(2, 2) @ torch.ones(2, 2))[0, 0] == 2
    assert not calls


def test_recorded_updates_equal_plain_ones_to_rounding_and_resume_bit_for_bit(case, calls, monkeypatch):
    monkeypatch.setattr(recorded, "CHECKED_REPLAYS", {2})
    plain, fast, resumed = (case.trainer(graph=graph) for graph in (False, True, True))
    for trainer in (plain, fast):
        trainer.train(case.group(*range(4)), 0)
    assert calls
    assert_close(tensors(fast), tensors(plain))
    resumed.restore(fast.learner.state())
    for trainer in (fast, resumed):
        trainer.train(case.group(*range(4, 12)), 0)
    np.testing.assert_equal(tensors(resumed), tensors(fast))
    assert not fast.report(0).warnings
