"""Masks in every form, against the actions that Gymnasium's own `sample` draws with them."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from paceline.core.errors import UsageError
from paceline.envs.masks import flat_mask, space_with_mask
from paceline.envs.spaces import Codec
from tests.support.input_envs import KNOBS, KNOBS_MASK

TWO, THREE, BITS = MultiBinary(2), MultiBinary(3), Box(0, 2, (3,), np.int8)
YES_NO, NO_YES, MIDDLE = np.int8([1, 0]), np.int8([0, 1]), np.int8([0, 1, 0])
CASES = [
    (Discrete(3, start=4), np.int8([1, 0, 1]), THREE),
    (MultiDiscrete([2, 3]), (NO_YES, MIDDLE), Tuple([TWO, THREE])),
    (
        MultiDiscrete([[2, 2], [3, 2]]),
        ((NO_YES, YES_NO), (MIDDLE, NO_YES)),
        Tuple([Tuple([TWO, TWO]), Tuple([THREE, TWO])]),
    ),
    (THREE, np.int8([2, 0, 1]), BITS),
    (Tuple([Discrete(2), Discrete(2)]), (NO_YES, YES_NO), Tuple([TWO, TWO])),
    (Dict(a=Discrete(2), b=Discrete(3)), {"a": NO_YES, "b": MIDDLE}, Dict([("b", THREE), ("a", TWO)])),
    (Dict(a=Discrete(2), b=Discrete(3)), {"a": None, "b": MIDDLE}, Dict(b=THREE)),
    (KNOBS, KNOBS_MASK, Dict(bits=BITS, dials=Tuple([TWO, THREE]), rest=Tuple([Dict(), THREE]))),
]


def allowed_by(observation_space, action_space, mask):
    codec = Codec(observation_space, action_space)
    encoded = codec.encode_each([codec.split({"observation": 0, "action_mask": mask})])
    assert encoded["vector"].tolist() == [[1, 0]]
    return codec.actions, encoded["mask"][0]


@pytest.mark.parametrize("place", ["observation", "info"])
@pytest.mark.parametrize(("space", "mask", "mask_space"), CASES)
def test_a_mask_allows_exactly_what_sample_draws_with_it(space, mask, mask_space, place):
    if place == "info":
        actions, allowed = allowed_by(space_with_mask(Discrete(2), space), space, flat_mask(space, mask))
    else:
        actions, allowed = allowed_by(Dict(observation=Discrete(2), action_mask=mask_space), space, mask)
    space.seed(0)
    drawn, starts = np.zeros_like(allowed), np.cumsum(actions.choices) - actions.choices
    for _ in range(50):
        drawn[starts + actions.encode(space.sample(mask)).ravel()[: len(starts)].astype(int)] = 1
    assert allowed.tolist() == drawn.tolist()


@pytest.mark.parametrize(
    ("space", "mask_space", "message"),
    [
        (Dict(a=Discrete(2)), Dict(b=TWO), "has a part 'b'"),
        (Dict(a=Discrete(2), b=Discrete(2)), Dict(a=THREE), r"action_mask.a is .* Make it MultiBinary\(2\)"),
        (THREE, THREE, "in which 2 leaves a bit free"),
    ],
)
def test_a_declared_mask_that_does_not_fit_is_refused(space, mask_space, message):
    with pytest.raises(UsageError, match=message):
        Codec(Dict(observation=Discrete(2), action_mask=mask_space), space)


@pytest.mark.parametrize("mask", [[1, 0], {"c": [1, 0]}, "all", {"a": [1, 0, 1]}])
def test_a_mask_in_info_that_does_not_fit_is_refused(mask):
    with pytest.raises(UsageError, match="does not fit the actions"):
        flat_mask(Dict(a=Discrete(2), b=Discrete(2)), mask)
