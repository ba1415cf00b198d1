"""Sequences from the actor's stream to a shard's sample, against literal values and a slow reference."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paceline.actors.rollout import RolloutActor
from paceline.actors.sequences import SequenceWriter
from paceline.actors.stepper import LocalStepper
from paceline.actors.stream import StepStream
from paceline.buffers.records import RowFormat
from paceline.buffers.replay import Replay
from paceline.core.compression import decompress_steps
from paceline.core.data import Weights, concatenate
from paceline.core.protocols import Decision, Explorer, Policy
from paceline.core.recurrence import STATE, Recurrence
from paceline.core.task import PREVIOUS, VECTOR, Field, Task
from paceline.envs.vector import LoopedEnvs

FIELDS = {VECTOR: Field((1,), "float32"), PREVIOUS: Field((4,), "float32")}
EPISODE_LENGTHS = st.lists(st.integers(1, 14), min_size=1, max_size=4)


class Numbered(gym.Env):
    """Shows 1000 * its number + 100 * the episode + the step, and pays the step that it reaches."""

    observation_space, action_space = gym.spaces.Box(0, 1e6, (1,)), gym.spaces.Discrete(3)

    def __init__(self, number, lengths, truncates=False, nan_at=None):
        self.number, self.lengths, self.truncates, self.nan_at = number, lengths, truncates, nan_at
        self.episode = -1

    def reset(self, *, seed=None, options=None):
        self.episode, self.steps = self.episode + 1, 0
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        ended = self.episode < len(self.lengths) and self.steps == self.lengths[self.episode]
        reward = np.nan if (self.episode, self.steps) == self.nan_at else float(self.steps)
        return self.observe(), reward, ended and not self.truncates, ended and self.truncates, {}

    def observe(self):
        return np.float32([1000 * self.number + 100 * self.episode + self.steps])


class Summing(Policy):
    """Its state is the sum of the episode's earlier observations, and its action is the observation mod 3."""

    def load(self, weights):
        pass

    def initial_state(self, envs):
        return {STATE: np.zeros((envs, 1), np.float32)}

    def decide(self, observation, state, first, explorer):
        before, seen = np.where(first[:, None], 0, state[STATE]), observation[VECTOR][:, -1:]
        return Decision(seen[:, 0].astype(int) % 3, {STATE: before}, {STATE: before + seen})


def make_actor(envs, length, burn_in, rollout, stack=1, compressed=()):
    stream = StepStream(LoopedEnvs(envs), range(len(envs)), stack, "actor", previous=FIELDS[PREVIOUS])
    writer = SequenceWriter(Recurrence("gru", 1, length, burn_in), 0.5, stack, compressed)
    actor = RolloutActor(
        0,
        "a",
        LocalStepper(stream, Summing(), Explorer(np.random.default_rng(0), np.zeros(len(envs)))),
        rollout,
        writer,
    )
    actor.load(Weights({}, 0))
    return actor


def listed(sequences):
    columns = sequences.observation[VECTOR], *sequences[1:6]
    return sorted(zip(*(column.tolist() for column in columns), strict=True))


def written(actor, chunks):
    return concatenate([actor.collect()[0].data.unpack() for _ in range(chunks)])


def test_an_episode_gives_these_sequences():
    sequences = written(make_actor([Numbered(0, [5])], length=4, burn_in=1, rollout=3), 2)
    assert listed(sequences) == [  # The columns are frames, actions, rewards, discounts, end and state.
        ([0, 0, 1, 2, 3, 4], [0, 0, 1, 2, 0], [1, 1, 2, 3, 4], [0.5] * 5, 5, [0]),
        ([1, 2, 3, 4, 5, 5], [1, 2, 0, 1, 1], [2, 3, 4, 5, 5], [0.5, 0.5, 0.5, 0, 0], 4, [0]),
        ([3, 4, 5, 5, 5, 5], [0, 1, 1, 1, 1], [4, 5, 5, 5, 5], [0.5, 0, 0, 0, 0], 2, [3]),
    ]
    # Each frame has the previous action, its reward, and two ones. They are all 0 at the episode's start.
    assert sequences.observation[PREVIOUS][0].reshape(6, 4).tolist() == [
        [0, 0, 0, 0], [0, 0, 0, 0], [0, 1, 1, 1], [1, 2, 1, 1], [2, 3, 1, 1], [0, 4, 1, 1],
    ]  # fmt: skip


def test_neither_a_sequence_nor_a_state_crosses_a_dropped_step():
    sequences = written(make_actor([Numbered(0, [6], nan_at=(0, 3))], length=4, burn_in=1, rollout=7), 1)
    assert [(frames, end, state) for frames, *_, end, state in listed(sequences)] == [
        ([0, 0, 1, 2, 2, 2], 3, [0]),
        ([3, 3, 4, 5, 6, 6], 4, [0]),
        ([4, 5, 6, 6, 6, 6], 2, [3]),
    ]
    assert not sequences.observation[PREVIOUS][1, :8].any()


def reference(number, lengths, truncates, length, burn_in, stack):
    for episode, steps in enumerate(lengths):
        base = 1000 * number + 100 * episode
        for start in range(0, steps, (length + 1) // 2):
            last = min(steps, start + length) - 1
            rows = [min(max(t, 0), last) for t in range(start - burn_in, start + length)]
            frames = [
                base + min(max(t, 0), last + 1)
                for t in range(start - burn_in - stack + 1, start + length + 1)
            ]
            discounts = [0.5 * (truncates or t < steps - 1) for t in rows]
            state = sum(base + t for t in range(rows[0]))
            yield (
                frames,
                [(base + t) % 3 for t in rows],
                [t + 1 for t in rows],
                discounts,
                burn_in + last + 1 - start,
                [state],
            )


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(EPISODE_LENGTHS, st.booleans()), min_size=1, max_size=3),
    st.integers(1, 6), st.integers(0, 4), st.integers(1, 9), st.integers(1, 3), st.booleans(),
)  # fmt: skip
def test_a_shard_holds_the_references_sequences_and_each_frame_once(
    envs, length, burn_in, rollout, stack, compress
):
    compressed, task = (VECTOR,) * compress, Task(FIELDS, 3, True, stack)
    actor = make_actor(
        [Numbered(i, *env) for i, env in enumerate(envs)], length, burn_in, rollout, stack, compressed
    )
    replay = Replay(
        task, 2000, 0.0, 0, compressed=compressed, rows=RowFormat(Recurrence("gru", 1, length, burn_in))
    )
    for _ in range(max(sum(lengths) for lengths, _ in envs) // rollout + 1):
        replay.add(actor.collect()[0])
    held = decompress_steps(replay.sample(replay.size).batch, task)
    # After its listed episodes, an environment goes on with an endless one.
    finished = [row for row in listed(held) if row[0][0] % 1000 // 100 < len(envs[int(row[0][0] // 1000)][0])]
    assert finished == sorted(
        row for i, env in enumerate(envs) for row in reference(i, *env, length, burn_in, stack)
    )
    assert replay.state()["next_frame"] == len(np.unique(held.observation[VECTOR]))


@pytest.mark.parametrize("length", [1, 4, 5])
def test_chunks_count_each_step_once(length):
    actor = make_actor([Numbered(0, [7, 2, 11]), Numbered(1, [1, 19])], length, burn_in=2, rollout=4)
    assert sum(actor.collect()[0].size for _ in range(5)) == 40


def test_a_restored_writer_goes_on_alike():
    first, second = (make_actor([Numbered(0, [9, 9])], 4, 2, 5, stack=2) for _ in range(2))
    for actor in (first, second):
        written(actor, 1)
    second._writer = SequenceWriter(Recurrence("gru", 1, 4, 2), 0.5, 2)
    second.restore(first.state())
    np.testing.assert_equal(written(second, 3), written(first, 3))
