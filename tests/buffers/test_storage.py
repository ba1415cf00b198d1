"""From environments through an actor into shards: frames are stored once and come back right."""

import numpy as np
import pytest

from paceline.buffers import records, storage
from paceline.buffers.replay import Replay
from tests.support.collecting import chunks_of, everything_in, listed, make_actor, scalar_task, sent
from tests.support.toy_envs import VECTOR_KINDS, Counting, Recorded


def filled(chunks, stack, capacity=100):
    replay = Replay(scalar_task(stack), capacity, 0.0, seed=0)
    for chunk in chunks:
        replay.add(chunk)
    return replay


def frames_written(replay):
    return replay.state()["next_frame"]


@pytest.mark.parametrize(("terminates", "frames"), [(False, 8), (True, 6)])
def test_stored_stacks_bootstrap_from_a_time_limit_and_not_from_a_termination(terminates, frames):
    replay = filled(chunks_of(make_actor([Counting(3, terminates)], length=2, stack=3), 3), stack=3)
    assert listed(everything_in(replay))[:4] == [
        ([0, 0, 0], 1, 0.5, [0, 0, 1]),
        ([0, 0, 1], 1, 0.5, [0, 1, 2]),
        ([0, 1, 2], 1, 0, None) if terminates else ([0, 1, 2], 1, 0.5, [1, 2, 3]),
        ([10, 10, 10], 1, 0.5, [10, 10, 11]),
    ]
    assert frames_written(replay) == frames


def test_frames_are_stored_once_across_chunk_borders():
    actor = make_actor([Counting(99), Counting(99, base=100)], n_step=3, stack=4)
    replay = filled(chunks_of(actor, 5), stack=4)
    assert replay.size == 2 * 18
    assert frames_written(replay) == 2 * 21


def test_moving_to_another_shard_repeats_only_the_frames_at_the_border():
    chunks = chunks_of(make_actor([Counting(99)], n_step=3, stack=4), 6)
    first, second = filled(chunks[:3], stack=4), filled(chunks[3:], stack=4)
    assert frames_written(first) == 13  # 0 to 12
    assert frames_written(second) == 18  # 7 to 24
    assert listed(everything_in(second))[0] == ([7, 8, 9, 10], 1.75, 0.125, [10, 11, 12, 13])


def test_senders_that_use_the_same_frame_ids_are_kept_apart():
    actors = [make_actor([Counting(99, base=base)], stack=2, sender=str(base)) for base in (0, 100)]
    chunks = [actor.collect()[0] for _ in range(3) for actor in actors]
    replay = filled(chunks, stack=2)
    assert sorted(listed(everything_in(replay))) == sent(chunks)
    assert frames_written(replay) == 2 * 13


def test_when_frames_run_out_first_their_transitions_leave_with_them(monkeypatch):
    monkeypatch.setattr(storage, "frame_capacity", lambda *_: 24)
    replay = filled(chunks_of(make_actor([Counting(1)]), 10), stack=1, capacity=20)
    assert replay.size == replay.mass == 12  # each has two frames of its own
    assert listed(everything_in(replay)) == [
        ([10 * i], 1, 0.5, [10 * i + 1]) for i in sorted(range(28, 40), key=lambda key: key % 20)
    ]


def oracle(envs, n_step, stack):
    """Every transition that the logs determine, by its newest frame, and the frames of unended stretches."""
    expected, unended = {}, set()
    for stretch in (stretch for env in envs for stretch in env.stretches):
        frames, rewards = stretch["frames"], stretch["rewards"]
        padded = [frames[0]] * (stack - 1) + frames
        for t, action in enumerate(stretch["actions"]):
            k = min(n_step, len(rewards) - t)
            if k < n_step and not stretch["end"]:
                continue
            total = sum(0.5**i * rewards[t + i] for i in range(k))
            terminal = stretch["end"] == "terminated" and t + k == len(rewards)
            bootstrap = (0, None) if terminal else (0.5**k, padded[t + k : t + k + stack])
            expected[frames[t]] = (action, (padded[t : t + stack], total, *bootstrap))
        if not stretch["end"]:
            unended.update(frames)
    return expected, unended


@pytest.mark.parametrize("seed", range(60))
def test_replay_returns_what_a_brute_force_oracle_gives(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    n_step, stack, length, count = rng.integers(1, [6, 5, 8, 4]).tolist()
    whole, roomy = rng.random(2) < [0.3, 0.5]
    nan_chance = 0 if whole else rng.choice([0, 0.1])
    monkeypatch.setattr(records, "SPARE_BYTES", 0)
    groups = [
        [Recorded(1000 * (count * a + i), rng.choice([0.03, 0.3]), nan_chance) for i in range(count)]
        for a in range(2)
    ]
    actors = [
        make_actor(envs, VECTOR_KINDS[seed % 3], length, n_step, stack, whole, str(a), 100 * seed + 10 * a)
        for a, envs in enumerate(groups)
    ]
    shards = [filled([], stack, 5000 if roomy else int(rng.integers(1, 60))) for _ in range(2)]
    returned = []
    for _ in range(30):
        shard = shards[rng.integers(2)]
        shard.add(actors[rng.integers(2)].collect()[0])
        assert shard.mass == shard.size
        if shard.size and not roomy:
            returned.append(everything_in(shard))
    if roomy:
        returned = [everything_in(shard) for shard in shards if shard.size]

    expected, unended = oracle(groups[0] + groups[1], n_step, stack)
    got = [pair for batch in returned for pair in zip(batch.action.tolist(), listed(batch), strict=True)]
    newest = [row[0][-1] for _, row in got]
    assert got
    assert got == [expected[frame] for frame in newest]
    if roomy:
        assert sorted(newest) == sorted(expected.keys() - unended if whole else expected)
