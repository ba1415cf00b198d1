"""The numbers of `env.totals` are summed over each episode, in every kind of environment."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from paceline.actors.evaluation import EvaluationLimit
from paceline.actors.stream import StepStream
from paceline.envs.codecs import CodecRules
from paceline.envs.config import EnvConfig
from paceline.envs.source import EnvSource, source_for
from paceline.envs.vector import LoopedEnvs, NativeEnvs
from tests.support.known_games import LateBonus
from tests.support.toy_envs import VECTOR_KINDS


class Costly(gym.Env):
    """Step t of episode e costs e times `costs[t]`, or has no cost where that is None."""

    observation_space, action_space, episode = gym.spaces.Discrete(1), gym.spaces.Discrete(1), 0

    def __init__(self, costs=(1.0, 2.0, 4.0)):
        self.costs = costs

    def reset(self, *, seed=None, options=None):
        self.t, self.episode = 0, self.episode + 1
        return 0, {"cost": 100.0}

    def step(self, action):
        cost, self.t = self.costs[self.t], self.t + 1
        info = {"t": self.t, "used": {"fuel": 2}} | ({} if cost is None else {"cost": cost * self.episode})
        return 0, 0.0, self.t == len(self.costs), False, info


def play(envs, columns, steps):
    stream = StepStream(envs, range(columns), 1, "the test")
    for _ in range(steps):
        stream.step(np.zeros(columns, np.int64), {})
    return stream


def costly(kind, totals, *costs):
    if kind == "looped":
        return LoopedEnvs([EnvSource(EnvSpec("C", Costly), {"costs": c}, (), totals).make() for c in costs])

    def vector(num_envs):
        return SyncVectorEnv([lambda c=c: Costly(c) for c in costs], autoreset_mode=AutoresetMode(kind))

    source = EnvSource(EnvSpec("C", vector_entry_point=vector), {}, (), totals)
    return NativeEnvs(source.make_vector(len(costs)), totals=totals)


def stats_of(stream, index):
    return [episode.stats for i, episode in stream.episodes if i == index]


@pytest.mark.parametrize("kind", VECTOR_KINDS)
def test_each_episode_has_its_own_sum_in_place_of_the_last_value(kind):
    stream = play(costly(kind, ("cost", "used.fuel", "absent"), [1.0, 2.0, 4.0], [8.0, None]), 2, 7)
    assert stats_of(stream, 0) == [{"total.cost": 7 * e, "total.used.fuel": 6, "t": 3} for e in (1, 2)]
    assert stats_of(stream, 1)[:2] == [{"total.cost": 8 * e, "total.used.fuel": 4, "t": 2} for e in (1, 2)]
    assert not stream.warnings


@pytest.mark.parametrize("kind", VECTOR_KINDS)
def test_a_cost_that_is_no_number_is_left_out_with_a_warning(kind):
    stream = play(costly(kind, ("cost",), [1.0, np.nan, 4.0]), 1, 3)
    assert stats_of(stream, 0)[0]["total.cost"] == 5 and "a step's cost" in stream.warnings["stats"]


def test_a_number_that_is_not_summed_keeps_its_last_value():
    assert stats_of(play(costly("looped", (), [1.0, 4.0]), 1, 2), 0) == [{"cost": 4, "t": 2, "used.fuel": 2}]


def test_an_episode_that_an_evaluation_cuts_has_its_sum_so_far():
    env = EvaluationLimit(source_for(EnvConfig(f"{__name__}:Costly")).make(), 2)
    (stats,) = stats_of(play(LoopedEnvs([env]), 1, 2), 0)
    assert stats == {"cut_episodes": 1, "total.cost": 3, "t": 2, "used.fuel": 2}


class CostlyGame(LateBonus):
    """Each step costs whoever acts in it 2, so p_0 pays 2 and p_1 pays 6."""

    def step(self, actions):
        return *super().step(actions)[:4], {agent: {"cost": 2} for agent in actions}


def test_a_games_total_is_the_mean_of_its_agents_sums():
    games = CodecRules(0, {}, None).loop_over([source_for(EnvConfig(f"{__name__}:CostlyGame")).make()])
    assert stats_of(play(games, 2, 6), 0) == [{"total.cost": 4}] * 2


@pytest.mark.parametrize("native", [True, False])
def test_a_pool_reports_its_info_and_sums_it(native):
    source = source_for(EnvConfig("EnvPool/HalfCheetah-v5", {"max_episode_steps": 20}))
    source = replace(source, totals=("reward_run", "reward_ctrl"))
    envs = NativeEnvs(source.make_vector(1), totals=source.totals) if native else LoopedEnvs([source.make()])
    stream = StepStream(envs, [0], 1, "the test")
    for _ in range(41):
        stream.step(np.full((1, 6), 0.5, np.float32), {})
    assert len(stream.episodes) == 2
    for _, episode in stream.episodes:
        assert episode.stats.keys() == {"total.reward_run", "total.reward_ctrl", "x_position", "x_velocity"}
        assert episode.stats["total.reward_ctrl"] == pytest.approx(-20 * 0.1 * 6 * 0.5**2)
        assert episode.stats["total.reward_run"] - 3 == pytest.approx(episode.score, abs=1e-4)
