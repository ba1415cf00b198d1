"""A shard's compressed frames stay within the memory that it was given."""

import tracemalloc

import numpy as np

from paceline.buffers.replay import Replay
from paceline.core import compression
from paceline.core.compression import decompress_steps
from paceline.core.task import Field, Task
from tests.support.synthetic import chunks

NOISE = Task({"image0": Field((1, 40, 40), "uint8")}, 2, True, frame_stack=2)


def shard(block_bytes=np.inf, compressed=("image0",), capacity=2000):
    return Replay(NOISE, capacity, 0.0, 0, 0, compressed, block_bytes)


def noise(compressed=("image0",)):
    return chunks(NOISE, envs=2, rollout=8, n_step=3, episode_steps=20, compressed=compressed)


def transitions_in(replay):
    batch = decompress_steps(replay.sample(replay.size).batch, NOISE)
    pairs = zip(batch.observation["image0"], batch.next_observation["image0"], strict=True)
    return sorted(first.tobytes() + second.tobytes() for first, second in pairs)


def test_noise_cannot_overrun_the_limit_and_the_newest_transitions_are_kept_whole():
    replay, source = shard(block_bytes=500_000), noise()
    tracemalloc.start()
    try:
        for _ in range(200):  # These frames would take 5 MB.
            replay.add(next(source))
        snapshot = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, compression.__file__)])
    finally:
        tracemalloc.stop()
    assert 450_000 < sum(trace.size for trace in snapshot.traces if trace.size > 1000) <= 500_000
    assert replay.short_of_memory
    assert 200 < replay.size == replay.mass < 400

    plain, source = shard(compressed=(), capacity=replay.size), noise(compressed=())
    for _ in range(200):
        plain.add(next(source))
    assert transitions_in(replay) == transitions_in(plain)


def test_a_limit_below_one_chunk_leaves_an_empty_shard_and_no_broken_transition():
    replay, source = shard(block_bytes=100), noise()
    for _ in range(5):
        replay.add(next(source))
    assert replay.size == replay.mass == 0


def test_frames_are_converted_to_the_form_that_the_shard_keeps():
    contents = []
    for kept in [(), ("image0",)]:
        for sent in [(), ("image0",)]:
            replay, source = shard(compressed=kept, capacity=50), noise(sent)
            for _ in range(9):
                replay.add(next(source))
            assert not replay.short_of_memory
            contents.append(transitions_in(replay))
    assert contents == [contents[0]] * 4
