"""The rate limiter under arbitrary interleavings of actors and learner."""

import numpy as np
import pytest

from paceline.buffers.limiter import RateLimiter


def drain(limiter, group):
    groups = 0
    while limiter.may_train:
        limiter.reserve()
        limiter.settle(group)
        groups += 1
    return groups


def test_only_transitions_past_the_warm_up_earn_samples():
    limiter = RateLimiter(4, warmup=10, group=8)
    limiter.inserted(11)
    assert not limiter.may_train
    limiter.inserted(4)
    assert drain(limiter, 8) == 2  # 5 transitions, 20 samples
    assert limiter.warmup_transitions == 10


@pytest.mark.parametrize("ratio", [0.25, 1, 16, 1000])
@pytest.mark.parametrize(("warmup", "group", "chunk"), [(10, 256, 1), (0, 1, 64), (1000, 32, 7)])
def test_the_ratio_holds_and_one_side_can_always_run(ratio, warmup, group, chunk):
    rng, limiter = np.random.default_rng(0), RateLimiter(ratio, warmup, group)
    inserted = trained = pending = 0
    for _ in range(3000):
        allowed = {"collect": limiter.room() > 0, "ask": limiter.may_train, "finish": pending}
        moves = [move for move, possible in allowed.items() if possible]
        assert moves, "deadlock"
        match moves[rng.integers(len(moves))]:
            case "collect":
                limiter.inserted(chunk)
                inserted += chunk
            case "ask":
                limiter.reserve()
                pending += 1
            case "finish":
                limiter.settle(group)
                pending, trained = pending - 1, trained + group
        assert pending * group <= ratio * max(0, inserted - warmup) - trained <= 4 * group + ratio * chunk
    assert trained


def test_samples_that_a_dead_worker_did_not_train_stay_in_the_backlog():
    limiter = RateLimiter(1, 0, 8)
    limiter.inserted(8)
    limiter.reserve()
    assert limiter.has_backlog and not limiter.may_train
    limiter.settle(0)
    assert drain(limiter, 8) == 1
    assert not limiter.has_backlog


def test_without_a_ratio_only_the_warm_up_holds():
    limiter = RateLimiter(None, 10, 8)
    assert not limiter.may_train
    limiter.inserted(10**6)
    assert limiter.may_train and limiter.room() > 10**9 and not limiter.has_backlog


def test_losing_too_much_data_warms_up_again_with_no_burst_after():
    limiter = RateLimiter(1, 10, 8)
    limiter.inserted(100)
    limiter.refill(stored=4)
    assert limiter.room() == 6 + 3 * 8 and not limiter.may_train
    limiter.inserted(6 + 8)
    assert drain(limiter, 8) == 1


def test_a_small_loss_and_a_restore_keep_the_debt():
    limiter, restored = RateLimiter(1, 10, 8), RateLimiter(1, 10, 8)
    limiter.inserted(34)
    limiter.refill(stored=10)
    restored.restore(limiter.state())
    assert drain(restored, 8) == 3


def test_a_window_leaves_room_for_only_so_many_groups():
    limiter = RateLimiter(1, 0, 8, window=2)
    limiter.inserted(12)
    assert limiter.room() == limiter.room(slack=5) == 4
    limiter.inserted(4)
    limiter.reserve()
    assert limiter.room() == 0
    limiter.settle(8)
    assert limiter.room() == 8


def test_the_backlog_is_owed_again_once_lost_data_is_back():
    limiter = RateLimiter(2.0, warmup=10, group=8)
    limiter.inserted(50)
    limiter.refill(0)
    assert limiter.state()["owed"] == 0
    limiter.refill(45)
    limiter.refill(45)
    assert limiter.state() == {"filling": 0, "owed": 80}
