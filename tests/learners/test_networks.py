"""The convolutional encoders."""

import pytest
import torch
from torch.nn.functional import conv2d

from paceline.core.task import Field, Task
from paceline.learners.inputs import Inputs
from paceline.learners.networks import Encoder
from tests.support.learning import assert_close


@pytest.mark.parametrize(
    ("shape", "stack", "strides", "width"),
    [
        ((1, 84, 84), 4, [4, 2, 1], 3136),
        ((3, 36, 52), 1, [4, 2, 1], 64 * 1 * 3),
        ((4, 10, 10), 1, [1], 1024),
        ((1, 35, 5), 2, [1], 16 * 33 * 3),
    ],
    ids=["Atari", "smallest screen", "MinAtar", "narrow grid"],
)
def test_scaled_pixels_go_through_the_papers_convolutions_and_join_the_vector(shape, stack, strides, width):
    task = Task({"image0": Field(shape, "uint8", 1 / 255), "vector": Field((3,), "float32")}, 2, True, stack)
    generator, encoder = torch.Generator().manual_seed(0), Encoder(task)
    pixels = torch.randint(256, (2, *task.stacked_shape("image0")), dtype=torch.uint8, generator=generator)
    vector = torch.randn(2, 3 * stack, generator=generator)
    x, parameters = pixels / 255, encoder.parameters()
    for stride in strides:
        x = conv2d(x, next(parameters), next(parameters), stride).relu()

    features = encoder(Inputs(task, normalize=False)({"image0": pixels, "vector": vector}))
    assert features.shape[1] == encoder.width == width + 3 * stack
    assert_close(features, torch.cat([x.flatten(1), vector], 1))
