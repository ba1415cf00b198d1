"""Large products on oneDNN against torch's own."""

import numpy as np
import pytest
import torch

from paceline.learners.execution import products, recorded
from tests.support.learning import assert_close, tensors


@pytest.fixture(autouse=True)
def calls(monkeypatch):
    """Sends products of any size to oneDNN on any processor without AMX, and lists them."""
    made, real = [], products._on_onednn
    monkeypatch.setattr(
        products, "_on_onednn", lambda *call, **options: made.append(call) or real(*call, **options)
    )
    if torch.cpu.get_capabilities().get("amx_bf16"):
        pytest.skip("with AMX, oneDNN would round to bfloat16")
    monkeypatch.setattr(products, "LEAST_MULTIPLY_ADDS", 1)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"cpu_name": "AMD EPYC", "avx512_f": True})
    return made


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
    assert len(calls) == 4
    assert all(map(torch.equal, fast, multiply()))


def test_large_products_keep_every_bit_of_float32_and_small_ones_are_left_to_torch(calls, monkeypatch):
    monkeypatch.setattr(products, "LEAST_MULTIPLY_ADDS", 256**3)
    x, usual = torch.full((256, 256), 1 + 2**-23), torch.backends.mkldnn.matmul.fp32_precision
    with products.fast_products():
        assert (x @ torch.eye(256)).equal(x) and (x[:255] @ torch.eye(256)).equal(x[:255])
    assert (len(calls), torch.backends.mkldnn.matmul.fp32_precision) == (1, usual)


@pytest.mark.parametrize(
    "processor",
    [
        {"cpu_name": "Intel Xeon", "avx512_f": True},
        {"cpu_name": "AMD EPYC"},
        {"cpu_name": "AMD EPYC", "avx512_f": True, "amx_bf16": True},
    ],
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
