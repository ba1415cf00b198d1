"""Compressed frames come back bit for bit, and travel in few bytes."""

import pickle

import numpy as np
import pytest

from paceline.buffers.replay import Replay
from paceline.core import compression
from paceline.core.compression import compress, decompress, decompress_steps
from paceline.core.data import map_arrays
from paceline.core.task import Field
from paceline.platform.runtimes.assembly import learner_factory
from paceline.platform.storage.arrays import decode, encode
from tests.support.collecting import make_planned_actor
from tests.support.plans import plan_for


@pytest.mark.parametrize("field", [Field((3, 5, 7), "uint8"), Field((11,), "float32")], ids=str)
def test_any_bytes_survive_stacking_and_a_checkpoint(field):
    rng = np.random.default_rng(0)
    frames = np.frombuffer(rng.bytes(30 * field.nbytes), field.dtype).reshape(30, *field.shape)
    compressed = compress(frames, series=np.arange(30) % 3)
    assert len(set(compressed["block"].ravel())) == 6  # Each series of ten has a block of 8 and one of 2.
    stored = compression.from_state(decode(encode(compression.to_state({"x": compressed}))))["x"]
    index = rng.integers(30, size=(2, 9, 4))
    [stacks] = decompress([stored[index, 0]], field)
    assert stacks.shape == (2, 9, 4 * field.shape[0], *field.shape[1:])
    assert stacks.tobytes() == frames[index].tobytes()


def pong_chunks(count, *overrides):
    plan = plan_for("env=pong", "actors.envs=2", "algo.hidden=[4]", "algo.convolutions=[[2,8,8]]", *overrides)
    actor = make_planned_actor(plan, 0)
    actor.load(learner_factory(plan).make_trainer().weights(0))
    return plan, [actor.collect()[0] for _ in range(count)]


def test_pong_replay_gives_the_same_samples_in_under_8_kb_each():
    samples = []
    for setting in ("true", "false"):
        plan, chunks = pong_chunks(12, f"replay.compress={setting}", "replay.capacity=400")
        replay = Replay(*plan.data_path.shards.settings(0, 0, plan.seeds, block_bytes=1000 * 200))
        for chunk in chunks:
            replay.add(chunk)
        assert replay.size == 200
        samples.append(pickle.dumps(replay.sample(8).batch))
    small, plain = samples
    assert len(small) < 8 * 8000 < 8 * 56_000 < len(plain)
    map_arrays(
        np.testing.assert_array_equal, decompress_steps(pickle.loads(small), plan.task), pickle.loads(plain)
    )


def test_pong_rollouts_give_the_same_steps_in_under_8_kb_each():
    (plan, [small]), (_, [plain]) = (
        pong_chunks(1, "algo=a3c", f"replay.compress={on}") for on in (True, False)
    )
    assert len(pickle.dumps(small)) < 8000 * small.size
    map_arrays(np.testing.assert_array_equal, decompress_steps(small.data, plan.task), plain.data)


@pytest.mark.parametrize(
    ("env", "setting", "fields"),
    [("pong", True, ("image0",)), ("minatar_breakout", True, ()), ("cartpole", False, ())],
)
def test_only_large_frames_are_compressed_by_default(env, setting, fields):
    plan = plan_for(f"env={env}")
    assert (plan.config.replay.compress, plan.data_path.compressed_fields) == (setting, fields)
