"""Each kind of vector gives steps in the same form."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.wrappers import TransformObservation

from paceline.actors.stream import StepStream
from paceline.core.errors import UsageError
from paceline.core.pulse import PULSE
from tests.support.toy_envs import VECTOR_KINDS, Counting, vectorize


@pytest.mark.parametrize("kind", VECTOR_KINDS)
def test_the_last_and_the_first_observation_are_told_apart_in_a_dict(kind):
    space = Dict(count=Box(0, 999, (1,)), odd=Discrete(2))
    wrapped = [
        TransformObservation(env, lambda o: {"count": o, "odd": int(o[0]) % 2}, space)
        for env in (Counting(1), Counting(9, base=100))
    ]
    envs = vectorize(wrapped, kind)
    envs.reset([0, 1])
    first, second = (envs.step(np.zeros(2, int), np.zeros(2, bool)) for _ in range(2))
    assert first.reached["vector"].tolist() == [[1, 0, 1], [101, 0, 1]]
    assert (first.truncated.tolist(), first.stats) == ([True, False], {0: ({"last": 1}, [])})
    assert second.resetting.tolist() == [kind == "NextStep", False]
    assert (second if kind == "NextStep" else first).observation["vector"][0].tolist() == [10, 1, 0]


def test_an_environment_that_rests_is_left_alone():
    stream = StepStream(envs := vectorize([Counting(1), Counting(9, base=100)]), [0, 1], 1, "the test")
    stream.step(np.zeros(2, int), {})
    envs.rest(0)
    envs.envs[0].step = envs.envs[0].reset = None
    beats, rows = PULSE.beats, [stream.step(np.zeros(2, int), {}) for _ in range(3)]
    assert [row.episode_step.tolist() for row in rows] == [[-1, 1], [-1, 2], [-1, 3]]
    assert (len(stream.episodes), stream.faults, PULSE.beats - beats) == (1, [], 3)


@pytest.mark.parametrize("kind", VECTOR_KINDS)
def test_a_mask_that_only_steps_give_is_refused(kind):
    env = Counting(9)
    env.step = lambda action: (np.float32([1]), 0.0, False, False, {"action_mask": np.int8([1, 0])})
    envs = vectorize([env], kind)
    envs.reset([0])
    with pytest.raises(UsageError, match="holds an action_mask"):
        envs.step(np.zeros(1, int), np.zeros(1, bool))
