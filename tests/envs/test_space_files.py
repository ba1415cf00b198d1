import json

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary

from paceline.envs.space_files import describe_space, rebuild_space
from paceline.envs.spaces import Codec
from tests.support.own_code import ACTIONS, Everything

UNSORTED = Dict([("z", Box(-np.inf, np.float32([1e-7, np.inf]))), ("a", Box(0, 1, (5, 5), bool))])


@pytest.mark.parametrize(
    "space", [Everything().observation_space, UNSORTED, MultiBinary([2, 3]), *ACTIONS.values()]
)
def test_a_space_survives_strict_json_with_its_order(space):
    rebuilt = rebuild_space(json.loads(json.dumps(describe_space(space), allow_nan=False, sort_keys=True)))
    assert rebuilt == space
    assert Codec(rebuilt, Discrete(4)).task(1) == Codec(space, Discrete(4)).task(1)
