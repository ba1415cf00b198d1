"""The codec between Gymnasium's spaces and arrays."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple

from paceline.core.errors import UsageError
from paceline.core.task import Field
from paceline.envs.spaces import Codec


def encoded(space, observation):
    codec = Codec(space, Discrete(2))
    arrays = {name: array[0] for name, array in codec.encode_each([codec.split(observation)]).items()}
    fields = codec.task(1).fields
    assert {name: (a.shape, a.dtype.name) for name, a in arrays.items()} == {
        name: (field.shape, field.dtype) for name, field in fields.items()
    }
    return arrays, fields


@pytest.mark.parametrize(
    ("space", "observation", "expected"),
    [
        (Discrete(3), 2, [0, 0, 1]),
        (Discrete(3, start=-1), -1, [1, 0, 0]),
        (MultiDiscrete([2, 3], start=[5, -1]), [6, 0], [0, 1, 0, 1, 0]),
        (MultiBinary(3), [1, 0, 1], [1, 0, 1]),
        (Box(0, 9, (), np.float64), 4.5, [4.5]),
        (Box(0, 9, (2, 2, 1), np.uint8), [[[1], [2]], [[3], [4]]], [1, 2, 3, 4]),
        (Tuple([Discrete(2, start=7), Box(0, 9, (1,))]), (8, [5.0]), [0, 1, 5]),
        (
            Dict(a=Dict(x=Discrete(2), y=Tuple([Box(0, 9, (2,))])), b=Discrete(2, start=1)),
            {"b": 1, "a": {"y": ([3.0, 4.0],), "x": 1}},
            [0, 1, 3, 4, 1, 0],
        ),
    ],
)
def test_everything_but_images_joins_one_vector(space, observation, expected):
    assert encoded(space, observation)[0]["vector"].tolist() == expected


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((21, 16, 3), (2, 0, 1)),
        ((10, 10, 10), (2, 0, 1)),
        ((5, 5, 7), (2, 0, 1)),
        ((3, 21, 16), (0, 1, 2)),
        ((4, 84, 84), (0, 1, 2)),
        ((16, 8, 8), (0, 1, 2)),
    ],
)
def test_images_become_channels_first(shape, axes):
    space = Box(0, 255, shape, np.uint8, seed=0)
    image = space.sample()
    np.testing.assert_array_equal(encoded(space, image)[0]["image0"], image.transpose(axes))


def test_images_stay_small_and_carry_their_scale():
    space = Tuple(
        [Box(0, 255, (8, 6), np.uint8), Box(0, 1, (6, 6, 2), bool), Box(0, 9, (6, 6, 1)), Discrete(2)]
    )
    assert encoded(space, space.sample())[1] == {
        "image0": Field((1, 8, 6), "uint8", 1 / 255),
        "image1": Field((2, 6, 6), "uint8", 1),
        "image2": Field((1, 6, 6), "float32", 1),
        "vector": Field((2,), "float32"),
    }


def test_discrete_actions_start_where_the_space_does():
    assert Codec(Discrete(2), Discrete(3, start=-1)).actions.decode(np.arange(3)).tolist() == [-1, 0, 1]


def test_lopsided_bounds_are_mapped_for_each_dimension():
    codec = Codec(Discrete(2), Box(np.float32([0, -100]), np.float32([1, 20])))
    actions = np.float32([[-1, -1], [0, 0], [0.5, 0.5], [1, 1], [-7, 7]])
    assert codec.actions.decode(actions).tolist() == [[0, -100], [0.5, -40], [0.75, -10], [1, 20], [0, 20]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_never_makes_an_action_illegal(dtype):
    low, high = np.sort(np.random.default_rng(0).normal(size=(2, 10, 20)), axis=0).astype(dtype)
    space = Box(low, high, dtype=dtype)
    actions = Codec(Discrete(2), space).actions.decode(np.float32([[-1] * 200, [1] * 200]))
    assert all(space.contains(action) for action in actions)


@pytest.mark.parametrize(
    ("observations", "actions", "message"),
    [
        (Text(3), Discrete(2), r"nothing to learn from in Text"),
        (Discrete(2), Dict(say=Text(3)), "takes Discrete"),
        (Dict(x=Discrete(2), action_mask=MultiBinary(3)), Discrete(2), r"Make it MultiBinary\(2\)"),
        (Dict(x=Discrete(2), action_mask=MultiBinary(1)), Box(0, 1, (1,)), "needs Discrete"),
        (Dict(action_mask=MultiBinary(2)), Discrete(2), "nothing to learn from"),
        (Discrete(2), Box(0, np.iinfo(np.int64).max, (1,), np.int64), "infinite bounds"),
        (Discrete(2), Box(0, np.inf, (1,)), "infinite bounds"),
        (Discrete(2), Box(np.finfo("f4").min, np.finfo("f4").max, (1,)), "infinite bounds"),
    ],
)
def test_unsupported_spaces_are_refused(observations, actions, message):
    with pytest.raises(UsageError, match=message):
        Codec(observations, actions)


def test_a_mixed_action_holds_its_choices_and_then_its_values():
    space = Dict(a=Box(0, 10, (1,)), b=Tuple([Discrete(3, start=5), MultiBinary(2)]), c=Box(1, 100, (), int))
    codec = Codec(Discrete(2), space)
    task = codec.task(1)
    assert (task.action_kind, task.branches, task.actions, task.action_shape) == ("mixed", (3, 2, 2), 9, (5,))
    [action] = codec.actions.decode_each(np.float32([[2, 0, 1, 0.5, -0.5]]))
    np.testing.assert_equal(action, {"a": [7.5], "b": (7, [0, 1]), "c": 26})


def test_integers_that_are_not_choices_get_equal_shares():
    actions = Codec(Discrete(2), Box(-2, 1, (), np.int8), integer_choices=0).actions
    values = np.float32([-9, -1, -0.51, -0.49, -0.01, 0.01, 0.49, 0.51, 1, 9])
    assert actions.decode(values).tolist() == [-2, -2, -2, -1, -1, 0, 0, 1, 1, 1]
