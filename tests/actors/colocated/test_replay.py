"""Replay on the device: its returns against the actors' own, its sampling law, and saving it."""

import numpy as np
import pytest
import torch

from paceline.actors.colocated.replay import DeviceReplay, NStepReturns
from paceline.actors.transitions import TransitionWriter
from paceline.core.algorithm import ReplayNeeds
from paceline.core.data import Batch, Rollout, concatenate, map_arrays, select
from paceline.core.errors import UsageError
from paceline.core.task import Field, Task

TASK = Task({"vector": Field((1,), "float32")}, actions=1, discrete=False)


def numbered(first, end):
    ids = torch.arange(first, end).float()
    return Batch(
        {"vector": ids[:, None]}, -ids[:, None], ids, ids / 100, {"vector": ids[:, None] + 1}, ids * 0
    )


@pytest.mark.parametrize(("n_step", "length"), [(1, 4), (3, 1), (3, 5)])
def test_returns_are_those_of_an_actors_writer(n_step, length):
    rng, shape = np.random.default_rng(0), (40, 3)
    terminated, truncated, dropped = rng.random((3, *shape)) < 0.1
    terminated[-n_step], truncated = True, truncated & ~terminated
    dropped[len(dropped) - n_step + 1 :] = True  # Both have then written all that they ever will.
    ids = np.arange(120, dtype=np.float32).reshape(*shape, 1)
    reached = np.where((terminated | truncated)[..., None], -ids, ids + 3)
    reward = rng.random(shape, np.float32)
    steps = Rollout(
        {"vector": ids}, ids, {}, reward, {"vector": reached}, terminated, truncated, -1 * dropped
    )
    rollouts = [select(steps, slice(t, t + length)) for t in range(0, 40, length)]
    writer, returns = TransitionWriter(ReplayNeeds(n_step), 0.9, 1), NStepReturns(n_step, 0.9)
    expected = concatenate([writer.write(rollout).unpack() for rollout in rollouts])
    expected = select(expected, expected.action[:, 0].argsort())
    ours = [returns.write(map_arrays(torch.tensor, rollout)) for rollout in rollouts]
    ours = concatenate([map_arrays(torch.Tensor.numpy, batch) for batch in ours])
    for name in "action", "reward", "discount":
        np.testing.assert_allclose(getattr(ours, name), getattr(expected, name), rtol=1e-5)
    goes_on = expected.discount > 0
    np.testing.assert_equal(
        select(ours.next_observation, goes_on), select(expected.next_observation, goes_on)
    )


def test_the_ring_keeps_the_newest_whole_and_draws_them_evenly():
    ring = DeviceReplay(TASK, 4, 0, 0, "cpu")
    for first, end in (0, 3), (3, 9), (9, 10):
        ring.add(numbered(first, end))
    group = ring.sample(2, 4000, 0.4)
    assert group.action.shape == (2, 4000, 1)
    torch.testing.assert_close(group.next_observation["vector"], 1 - group.action)
    np.testing.assert_allclose(
        group.reward.long().flatten().bincount() / 8000, [0] * 6 + [0.25] * 4, atol=0.02
    )
    assert group.weight.eq(1).all()


def prioritized():
    ring = DeviceReplay(TASK, 5, 0.5, 0, "cpu")
    ring.add(numbered(0, 3))
    drawn = ring.sample(1, 100, 1).reward.long()
    ring.update_priorities(torch.tensor([torch.nan, 4, 9])[drawn])
    ring.add(numbered(3, 4))
    return ring


def test_priorities_set_the_odds_and_the_weights_and_a_new_transition_gets_the_highest():
    group = prioritized().sample(1, 18_000, 0.5)
    drawn = group.reward.long()
    np.testing.assert_allclose(drawn.flatten().bincount() / 2000, [1, 2, 3, 3], atol=0.15)
    torch.testing.assert_close(group.weight, torch.tensor([1, 2, 3, 3.0])[drawn] ** -0.5)


def test_a_smaller_ring_takes_the_newest_of_what_was_read_with_their_masses():
    ring, smaller = prioritized(), DeviceReplay(TASK, 3, 0.5, 0, "cpu")
    ring.add(numbered(4, 6))
    first_key, piece = ring.read(0, 6)
    assert (first_key, ring.masses().tolist()) == (1, [2, 3, 3, 3, 3])
    smaller.adopt(piece.subset(slice(4)), "")
    kept = smaller.read(0, 3)[1].unpack()
    np.testing.assert_equal(kept[:-1], map_arrays(torch.Tensor.numpy, numbered(2, 5))[:-1])
    assert smaller.masses().tolist() == [3, 3, 3]


def test_replay_that_does_not_fit_the_device_is_refused():
    with pytest.raises(UsageError, match=r"Lower replay\.capacity"):
        DeviceReplay(TASK, 10**17, 0, 0, "cpu")
