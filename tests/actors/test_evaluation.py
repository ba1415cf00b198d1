"""Evaluation plays a fixed share of the episodes in each environment."""

import pytest

from paceline.actors.evaluation import Evaluation
from paceline.actors.stream import StepStream
from tests.support.collecting import CoinPolicy
from tests.support.toy_envs import Counting, vectorize


def evaluation_of(envs, episodes):
    return Evaluation(
        StepStream(vectorize(envs), range(len(envs)), 1, "the evaluator"), CoinPolicy(), episodes
    )


def test_short_episodes_are_not_favoured():
    evaluation = evaluation_of([Counting(1), Counting(8, reward=3)], episodes=5)
    assert [episode.score for episode in evaluation.play()] == [1, 1, 1, 24, 24]


def test_an_evaluation_out_of_time_goes_on_at_the_next_call():
    evaluation = evaluation_of([Counting(4)], episodes=2)
    assert evaluation.play(seconds=-1) is None
    assert [episode.length for episode in evaluation.play()] == [4, 4]


@pytest.mark.timeout(5)
def test_an_episode_cut_short_by_a_nan_counts_so_the_evaluation_ends():
    env = Counting(9, nan_observations=range(4, 10**9, 10))
    episodes = evaluation_of([env], episodes=2).play()
    assert [(episode.score, episode.length) for episode in episodes] == [(3, 4), (3, 4)]
