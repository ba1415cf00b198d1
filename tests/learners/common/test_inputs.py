"""The observation normaliser against numpy."""

import numpy as np
import pytest
import torch

from paceline.actors.acting import describe_previous
from paceline.core.task import Field, Task
from paceline.learners.common.inputs import Inputs
from tests.support.learning import DISCRETE


def test_running_statistics_equal_numpy_on_all_valid_rows():
    rng, inputs, seen = np.random.default_rng(0), Inputs(DISCRETE, normalize=True), []
    for size, share in [(3, 0), (1, 1), (50, 0.5), (7, None), (4, 0)]:
        values = rng.normal([0, 1000 + size, -5, 7], [1, 2, 30, 0], (2, size, 4)).astype(np.float32)
        valid = rng.random((2, size)) < (1 if share is None else share)
        inputs.observe(
            {"vector": torch.from_numpy(values)}, None if share is None else torch.from_numpy(valid)
        )
        seen.append(values[valid])
    seen = np.concatenate(seen, dtype=float)
    np.testing.assert_allclose(inputs.mean, seen.mean(0), rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(inputs.variance, seen.var(0), rtol=1e-4, atol=1e-9)


def test_inputs_are_standardised_and_clipped_only_when_asked():
    seen, probe = torch.tensor([[0.0, 0, 0, 5], [4, 4, 4, 5]]), torch.tensor([[6.0, 99, -99, 5]])
    for normalize, expected in [(True, [[2, 10, -10, 0]]), (False, probe)]:
        inputs = Inputs(DISCRETE, normalize)
        inputs.observe({"vector": seen})
        np.testing.assert_allclose(inputs({"vector": probe})["vector"], expected, rtol=1e-6)


def test_a_feature_that_never_changes_stays_near_zero():
    inputs, constant = Inputs(DISCRETE, normalize=True), torch.tensor([0.1, 3.3, 1234.567, 98765.4])
    for size in (1000, 4096, 777):
        inputs.observe({"vector": constant.expand(size, 4).contiguous()})
        assert inputs({"vector": constant})["vector"].abs().max() < 0.1


def test_codes_are_left_alone_and_images_of_floats_are_standardised_by_channel():
    fields = {"vector": Field((3,), "float32"), "image0": Field((2, 1, 2), "float32")}
    inputs = Inputs(Task(fields, 2, True, codes=((1, 2),)), normalize=True)
    seen = {
        "vector": torch.tensor([[1e-6, 1, 0], [3e-6, 1, 0]]),
        "image0": torch.tensor([[[[0.0, 0]], [[7, 9]]], [[[4, 4]], [[9, 7]]]]),
    }
    inputs.observe(seen)
    np.testing.assert_allclose(inputs(seen)["vector"], [[-1, 1, 0], [1, 1, 0]], rtol=1e-5)
    np.testing.assert_allclose(inputs(seen)["image0"][0].flatten(), [-1, -1, -1, 1], rtol=1e-5)


def test_the_layout_of_images_changes_no_value_and_leaves_the_batch_alone():
    task = Task(
        {"camera": Field((3, 5, 4), "uint8", 1 / 255), "depth": Field((1, 2, 2), "float32", 0.5)}, 2, True
    )
    observation = {"camera": torch.arange(120).byte().view(2, 3, 5, 4), "depth": torch.ones(2, 1, 2, 2)}
    for channels_last in (False, True):
        inputs = Inputs(task, False, channels_last=channels_last)(observation)
        assert inputs["camera"].equal(observation["camera"].float() * (1 / 255))
        assert inputs["camera"].is_contiguous(memory_format=torch.channels_last) == channels_last
        assert (inputs["depth"] == 0.5).all() and (observation["depth"] == 1).all()


def every_kind_of_field(vector, image, joint, reward):
    previous = torch.from_numpy(describe_previous(np.zeros(len(reward)), np.array(reward, float)))
    pixels = torch.tensor(image)[:, None, None, None].expand(-1, 1, 2, 2)
    return {
        "vector": torch.tensor(vector),
        "image0": pixels,
        "joint": torch.tensor(joint)[:, None],
        "previous": previous,
    }


def test_no_kind_of_input_has_an_effect_until_it_has_varied():
    shapes = {"vector": (2,), "image0": (1, 2, 2), "joint": (1,), "previous": (4,)}
    inputs = Inputs(
        Task({name: Field(shape, "float32") for name, shape in shapes.items()}, 2, True, codes=((1, 1),)),
        True,
    )
    usual = every_kind_of_field([[1.0, 0]] * 100, [7.0] * 100, [0.0] * 100, [-1] * 100)
    moved = every_kind_of_field([[1.0001, 1]], [torch.inf], [1e-9], [-1.01])
    inputs.observe(usual)
    for name in shapes:
        assert inputs(moved)[name].equal(inputs(usual)[name][:1]), name
    moved["image0"] = moved["image0"].clamp(max=8)
    inputs.observe(moved)
    faded = inputs(moved)  # Each is ten deviations from its mean, and one row in 101 came since it varied.
    measured = faded["vector"][0, 0], faded["image0"].max(), faded["joint"].max(), -faded["previous"][0, -2]
    assert measured == pytest.approx([20 / 101] * 4, rel=0.01) and faded["vector"][0, 1] == 1


def test_a_sensor_that_is_steady_or_saturated_has_varied():
    inputs, seen = (
        Inputs(Task({"vector": Field((1,), "float32")}, 2, True), True),
        torch.tensor([[5.0], [torch.inf]]),
    )
    inputs.observe({"vector": seen})
    assert inputs({"vector": seen})["vector"].tolist() == [[0], [10]]


@pytest.mark.parametrize("name", ["vector", "image0"])
def test_a_clock_keeps_its_small_changes_and_is_held_within_what_was_seen(name):
    shape = (1,) if name == "vector" else (1, 1, 1)
    inputs = Inputs(Task({name: Field(shape, "float64")}, 2, True), True)
    clock = (1.7e9 + torch.tensor([0, 0.002, 0.0015, 86_400], dtype=torch.float64)).view(-1, *shape)
    inputs.observe({name: clock[:2]})
    seen = inputs({name: clock})[name]
    assert seen.dtype == torch.float32 and seen.flatten().tolist() == pytest.approx([-1, 1, 0.5, 1], abs=1e-3)
