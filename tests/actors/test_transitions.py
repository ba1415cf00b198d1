"""What actors send to replay, against sums worked out on paper. γ is 0.5 and each reward 1."""

import pytest

from tests.support.collecting import chunks_of, make_actor, sent
from tests.support.toy_envs import VECTOR_KINDS, Counting, ReusingOneArray

every_kind = pytest.mark.parametrize("kind", VECTOR_KINDS)


@every_kind
def test_a_time_limit_bootstraps_from_the_last_observation(kind):
    assert sent(chunks_of(make_actor([Counting(3)], kind), 2))[:4] == [
        ([0], 1, 0.5, [1]),
        ([1], 1, 0.5, [2]),
        ([2], 1, 0.5, [3]),
        ([10], 1, 0.5, [11]),
    ]


@every_kind
def test_a_termination_never_bootstraps(kind):
    actor = make_actor([Counting(3, terminates=True)], kind, n_step=2)
    assert sent(chunks_of(actor, 1)) == [([0], 1.5, 0.25, [2]), ([1], 1.5, 0, None), ([2], 1, 0, None)]


@every_kind
def test_no_return_or_frame_stack_crosses_a_reset(kind):
    actor = make_actor([Counting(2, terminates=True), Counting(3, base=100)], kind, n_step=3, stack=2)
    assert [row for row in sent(chunks_of(actor, 3)) if row[0][-1] % 100 < 20] == [
        ([0, 0], 1.5, 0, None),
        ([0, 1], 1, 0, None),
        ([10, 10], 1.5, 0, None),
        ([10, 11], 1, 0, None),
        ([100, 100], 1.75, 0.125, [102, 103]),
        ([100, 101], 1.5, 0.25, [102, 103]),
        ([101, 102], 1, 0.5, [102, 103]),
        ([110, 110], 1.75, 0.125, [112, 113]),
        ([110, 111], 1.5, 0.25, [112, 113]),
        ([111, 112], 1, 0.5, [112, 113]),
    ]


@every_kind
def test_three_step_returns_continue_across_chunks_of_four(kind):
    first, second = chunks_of(make_actor([Counting(7)], kind, n_step=3), 2)
    assert sent([first]) == [([0], 1.75, 0.125, [3]), ([1], 1.75, 0.125, [4])]
    assert sent([second]) == [
        ([2], 1.75, 0.125, [5]),
        ([3], 1.75, 0.125, [6]),
        ([4], 1.75, 0.125, [7]),
        ([5], 1.5, 0.25, [7]),
        ([6], 1, 0.5, [7]),
    ]


def test_an_env_that_reuses_one_array_gives_distinct_observations():
    rows = sent(chunks_of(make_actor([ReusingOneArray(3)]), 1))
    assert [(row[0], row[3]) for row in rows] == [([0], [1]), ([1], [2]), ([2], [3]), ([10], [11])]


def test_a_chunk_holds_each_frame_once():
    chunk = chunks_of(make_actor([Counting(3)], length=6, stack=4), 1)[0]
    assert sorted(chunk.data.frames["vector"].ravel()) == [0, 1, 2, 3, 10, 11, 12, 13]


@every_kind
def test_whole_episodes_are_held_back_until_they_end(kind):
    actor = make_actor([Counting(5), Counting(9, base=100)], kind, length=3, n_step=2, whole_episodes=True)
    starts = [[row[0][0] for row in sent([chunk])] for chunk in chunks_of(actor, 3)]
    assert starts == [[], [0, 1, 2, 3, 4], list(range(100, 109))]


def test_a_return_stops_before_a_nan_reward_and_bootstraps():
    actor = make_actor([Counting(5, nan_rewards=[3])], length=5, n_step=3, stack=2)
    assert sent(chunks_of(actor, 1)) == [
        ([0, 0], 1.5, 0.25, [1, 2]),
        ([0, 1], 1, 0.5, [1, 2]),
        ([3, 3], 1.5, 0.25, [4, 5]),
        ([3, 4], 1, 0.5, [4, 5]),
    ]


def test_a_restored_actor_sends_what_the_original_would_have():
    def started():
        return make_actor([Counting(7)], n_step=3, stack=2, whole_episodes=True)

    original, env_twin = started(), started()
    chunks_of(original, 1), chunks_of(env_twin, 1)
    restored = started()
    restored.stepper.streams[0].envs = env_twin.stepper.streams[0].envs
    restored.restore(original.state())
    expected, got = chunks_of(original, 1), chunks_of(restored, 1)
    assert len(sent(got)) == 7
    assert sent(got) == sent(expected)
    assert got[0].data.rows.action.tolist() == expected[0].data.rows.action.tolist()
