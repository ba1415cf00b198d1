"""A policy may carry state between steps, wherever it acts."""

from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest

import paceline
from paceline import kit
from paceline.actors.evaluation import Evaluation
from paceline.actors.stream import StepStream
from paceline.core.protocols import Decision, Policy
from paceline.platform.config.schema import algorithms
from tests.support.collecting import chunks_of, make_actor
from tests.support.commands import TINY_SETTINGS
from tests.support.toy_envs import Counting, vectorize


class StepCounter(Policy):
    """Counts the steps of each episode, and takes action 1 on every third."""

    def __init__(self):
        self.counts = []

    def load(self, weights):
        pass

    def initial_state(self, envs):
        return {"count": np.zeros(envs, np.int64)}

    def decide(self, observation, state, first, explorer):
        count = np.where(first, 0, state["count"]) + 1
        self.counts.append(count.tolist())
        return Decision((count % 3 == 0).astype(np.int64), {"count": count}, {"count": count})


def counts_of(actor, chunks):
    rollouts = [chunk.data for chunk in chunks_of(actor, chunks)]
    counts = np.concatenate([rollout.extras["count"] for rollout in rollouts])
    steps = np.concatenate([rollout.episode_step for rollout in rollouts])
    return [column[valid >= 0].tolist() for column, valid in zip(counts.T, steps.T, strict=True)]


def test_state_crosses_chunks_but_no_reset_and_no_other_environment():
    actor = make_actor([Counting(3), Counting(5)], n_step=None, policy=StepCounter())
    assert counts_of(actor, 2) == [[1, 2, 3, 1, 2, 3, 1, 2], [1, 2, 3, 4, 5, 1, 2, 3]]


def test_state_does_not_cross_a_dropped_step():
    actor = make_actor([Counting(9, nan_rewards=[3])], n_step=None, length=6, policy=StepCounter())
    assert counts_of(actor, 1) == [[1, 2, 1, 2, 3]]


def test_a_restored_actor_goes_on_with_its_policys_state():
    first, second = (make_actor([Counting(20)], n_step=None, policy=StepCounter()) for _ in range(2))
    chunks_of(first, 1)
    second.restore(first.state())
    assert counts_of(second, 1) == [[5, 6, 7, 8]]


def test_an_evaluation_carries_the_state():
    policy = StepCounter()
    Evaluation(StepStream(vectorize([Counting(3)]), [0], 1, "the evaluator"), policy, 2).play()
    assert policy.counts == [[1], [2], [3], [1], [2], [3]]


@dataclass
class CountingRainbow(algorithms()["rainbow"]):
    def make_policy(self, task: kit.Task):
        return StepCounter()


def test_a_loaded_agent_keeps_the_state_until_it_is_reset(tmp_path):
    settings = {"algo": CountingRainbow, "runtime": "inline", "run.dir": tmp_path}
    paceline.train("CartPole-v1", TINY_SETTINGS | settings)
    agent, (observation, _) = paceline.load(tmp_path), gym.make("CartPole-v1").reset(seed=0)
    assert [agent.act(observation) for _ in range(4)] == [0, 0, 1, 0]
    with pytest.raises(paceline.UsageError, match="reset"):
        agent.act(np.stack([observation] * 2))
    agent.reset()
    assert [agent.act(observation) for _ in range(3)] == [0, 0, 1]
