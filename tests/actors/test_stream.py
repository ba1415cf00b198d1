"""Episode counting and NaN handling."""

import numpy as np
import pytest

from paceline.actors.stream import MAX_FAULTS_IN_A_ROW
from paceline.core.errors import RunError
from paceline.core.reports import Episode
from tests.support.collecting import chunks_of, make_actor, sent
from tests.support.toy_envs import VECTOR_KINDS, Counting

every_kind = pytest.mark.parametrize("kind", VECTOR_KINDS)


@every_kind
def test_episodes_are_reported_with_their_stats_and_without_reset_steps(kind):
    _, report = make_actor([Counting(3, reward=2), Counting(99)], kind, length=7).collect()
    assert report.episodes == [Episode(6, 3, {"last": 3}), Episode(6, 3, {"last": 13})]
    assert report.steps == report.inserted == (13 if kind == "NextStep" else 14)


@every_kind
@pytest.mark.parametrize("reward", [np.nan, np.inf, -1e300])
def test_a_reward_that_float32_cannot_hold_is_dropped_and_its_source_named(kind, reward):
    chunk, report = make_actor([Counting(9), Counting(9, base=100, reward=reward)], kind, length=1).collect()
    assert sent([chunk]) == [([0], 1, 0.5, [1])]
    assert report.faults == ["environment 1 of actor 0 gave a NaN or infinite reward; the step was dropped"]


@pytest.mark.parametrize(("kind", "resumes_at"), [("looped", 10), ("NextStep", 3), ("SameStep", 3)])
def test_steps_into_and_out_of_a_nan_observation_are_dropped(kind, resumes_at):
    chunk, report = make_actor([Counting(9, nan_observations=[2])], kind, stack=2).collect()
    assert sent([chunk]) == [
        ([0, 0], 1, 0.5, [0, 1]),
        ([resumes_at, resumes_at], 1, 0.5, [resumes_at, resumes_at + 1]),
    ]
    assert "environment 0 of actor 0 gave a NaN or infinite observation" in report.faults[0]


@every_kind
@pytest.mark.parametrize("spoilt", [0, 2, 3, 10], ids=["very first", "middle", "last", "after a reset"])
def test_no_nan_reaches_a_rollout_wherever_it_falls(kind, spoilt):
    actor = make_actor([Counting(3, nan_observations=[spoilt])], kind, length=10, n_step=None)
    rollout = actor.collect()[0].data
    before, after = rollout.observation["vector"][..., 0], rollout.next_observation["vector"][..., 0]
    valid = rollout.episode_step >= 0
    assert np.isfinite([before, after]).all()
    assert 5 <= valid.sum() < 10
    assert (after[valid] == before[valid] + 1).all()
    assert spoilt not in [*before[valid], *after[valid]]


@every_kind
@pytest.mark.parametrize("fault", ["nan_rewards", "nan_observations"])
def test_an_env_that_gives_only_nans_ends_the_run(kind, fault):
    actor = make_actor([Counting(3, **{fault: range(1, 9999)})], kind, length=2 * MAX_FAULTS_IN_A_ROW)
    with pytest.raises(RunError, match="environment 0 of actor 0 gave a NaN"):
        actor.collect()


def test_occasional_nans_never_end_the_run():
    actor = make_actor([Counting(2, nan_rewards=range(1, 9999, 10))], length=4 * MAX_FAULTS_IN_A_ROW)
    assert chunks_of(actor, 1)[0].size == 2 * MAX_FAULTS_IN_A_ROW
