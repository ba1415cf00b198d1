"""The one step of acting, which stacks frames and shows the policy its previous step."""

from dataclasses import replace

import numpy as np

from paceline.actors.acting import Acting
from paceline.actors.stepper import LocalStepper
from paceline.actors.stream import StepStream
from paceline.core.data import concatenate, map_arrays, select
from paceline.core.protocols import Decision, Policy
from paceline.core.task import PREVIOUS, VECTOR, Field
from tests.support.collecting import scalar_task
from tests.support.toy_envs import Counting, vectorize

TASK = replace(scalar_task(2), fields={VECTOR: Field((1,), "float32"), PREVIOUS: Field((4,), "float32")})


class Alternating(Policy):
    """Takes the actions 1, 0, 1 and so on in each episode, and keeps what it was shown."""

    def __init__(self):
        self.shown = []

    def initial_state(self, envs):
        return {"count": np.zeros(envs, np.int64)}

    def decide(self, observation, state, first, explorer):
        self.shown.append(observation)
        count = np.where(first, 0, state["count"]) + 1
        return Decision(count % 2, {}, {"count": count})


def step(acting, frames, rewards, state):
    return acting.step({VECTOR: np.float32(frames)[:, None]}, np.array(rewards, float), state)


def test_a_step_stacks_frames_and_adds_the_previous_action_and_reward():
    acting = Acting(policy := Alternating(), TASK)
    state = acting.initial_state(1)
    for frame, reward in ((1, 9), (2, 5), (3, np.nan), (4, 1e300)):
        _, state = step(acting, [frame], [reward], state)
    assert [seen[VECTOR].tolist() for seen in policy.shown] == [[[1, 1]], [[1, 2]], [[2, 3]], [[3, 4]]]
    assert [seen[PREVIOUS][0].tolist() for seen in policy.shown] == [
        [0, 0, 0, 0, 0, 0, 0, 0],
        [0, 0, 0, 0, 1, 5, 1, 1],
        [1, 5, 1, 1, 0, 0, 0, 1],
        [0, 0, 0, 1, 1, 0, 0, 1],
    ]


def test_sessions_of_any_age_step_together_as_they_would_apart_and_their_states_stay_as_they_were():
    acting = Acting(Alternating(), TASK)
    new = acting.initial_state(1)
    states = [new, old := step(acting, [1], [0], new)[1], step(acting, [2], [3], old)[1]]
    batch = concatenate(states)
    kept = map_arrays(np.copy, batch)
    together = step(acting, [7, 8, 9], [4, 5, 6], batch)
    assert together[0].tolist() == [1, 0, 1]
    for i, state in enumerate(states):
        np.testing.assert_equal(select(together, slice(i, i + 1)), step(acting, [7 + i], [4 + i], state))
    np.testing.assert_equal(batch, kept)


def test_an_actor_shows_its_policy_what_the_step_does():
    envs = vectorize([Counting(3), Counting(5, base=100, nan_rewards=[2])])
    stream = StepStream(envs, [0, 1], 2, "the test", previous=TASK.fields[PREVIOUS])
    stepper, acting = LocalStepper(stream, trained := Alternating(), None), Acting(Alternating(), TASK)
    state, reward = acting.initial_state(2), np.zeros(2)
    for _ in range(12):
        state = state._replace(begun=~stream.first)
        action, state = step(acting, stream.observation[VECTOR][:, -1], reward, state)
        row = stepper.step()
        assert row.action.tolist() == action.tolist()
        reward = row.reward
    np.testing.assert_equal(trained.shown, acting.policy.shown)
