"""Hindsight on environments whose own functions do not tell the whole story."""

import numpy as np
import pytest

import paceline
from paceline.actors.hindsight import HindsightWriter
from paceline.actors.stream import StepStream
from paceline.core.data import concatenate, map_arrays
from paceline.core.errors import UsageError
from paceline.envs.goal_check import check_goal_rewards
from paceline.envs.goals import GoalRules
from paceline.envs.spaces import Codec
from paceline.envs.vector import LoopedEnvs
from tests.support import own_goals
from tests.support.commands import train
from tests.support.known_goals import BatchReward, EndsAtGoal, Hop, StaleGoal, Tenths
from tests.support.own_problems import BitFlip, EndingLine, Line


def rows_of(env):
    """Returns the places, goals, actions, rewards and endings written for random play after its start."""
    envs, rng = LoopedEnvs([env]), np.random.default_rng(0)
    task, stream = envs.codec.task(1), StepStream(envs, [0], 1, "test")
    writer, parts = HindsightWriter(task, GoalRules(env, task), 1, 0.5, seed=0), []
    for _ in range(4):
        steps = [stream.step(rng.integers(4, size=1), {}) for _ in range(80)]
        parts.append(writer.write(map_arrays(lambda *row: np.array(row), *steps)))
    batch = concatenate(parts[1:]).unpack()
    return *batch.observation["vector"].T, batch.action, batch.reward, batch.discount == 0


@pytest.mark.parametrize(
    ("kind", "ends"),
    [
        (Hop, False),
        (BatchReward, False),
        (own_goals.OnlySaysItEnds, False),
        (EndsAtGoal, True),
        (own_goals.NeverSaysItEnds, True),
        (own_goals.BatchOfInfos, True),
    ],
)
def test_another_goal_ends_an_episode_if_real_goals_do(kind, ends):
    _, goal, action, reward, ended = rows_of(kind())
    np.testing.assert_array_equal(reward, action == goal)
    np.testing.assert_array_equal(ended, (action == goal) & ends)


def test_how_near_a_goal_ends_an_episode_is_taken_from_real_steps():
    _, goal, action, reward, ended = rows_of(own_goals.EndsNearGoal())
    np.testing.assert_array_equal(reward, -abs(action - goal))
    np.testing.assert_array_equal(ended, abs(action - goal) <= 1)


def test_a_crash_is_not_taken_for_a_goal():
    _, goal, action, reward, ended = rows_of(own_goals.Cliff())
    np.testing.assert_allclose(reward, (action == goal) - 5 * (action == 0) - action / 10, atol=1e-6)
    np.testing.assert_array_equal(ended, action == 0)


@pytest.mark.parametrize(
    ("kind", "fee"), [(StaleGoal, 0), (own_goals.NextGoalAtOnce, 0), (own_goals.StaleGoalWithFee, 1)]
)
def test_a_goal_that_is_replaced_leaves_nothing_in_other_goals_rewards(kind, fee):
    place, goal, action, reward, _ = rows_of(kind())
    shown = place != goal  # Otherwise the real goal may already be another.
    np.testing.assert_array_equal(reward[shown], (action == goal)[shown] - fee)


def check(env):
    check_goal_rewards(env, Codec(env.observation_space, env.action_space))


@pytest.mark.parametrize(
    ("env", "words"),
    [
        (Tenths(Hop()), "a wrapper in <Tenths<Hop instance>> changes them"),
        (own_goals.ObservesTenths(), "gave the same for every goal"),
        (own_goals.ReadsItsInfo(), "gave the same for every goal"),
        (own_goals.PaysTenfold(), "a step paid 10 where it gives 1"),
        (own_goals.PaysForNearness(), "a step paid -3 where it gives 0"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_compute_reward_that_misses_what_the_goal_pays_is_refused(env, words):
    with pytest.raises(UsageError, match=words):
        check(env)


def test_fees_crashes_and_harmless_wrappers_pass_the_check_that_a_tenfold_reward_fails():
    passing = [Line(), EndingLine(4, 3, True), BitFlip(), StaleGoal(), EndsAtGoal(), BatchReward()]
    passing += [own_goals.Cliff(), own_goals.Shifted(Hop()), own_goals.StaleGoalWithFee()]
    for env in [*passing, own_goals.NextGoalAtOnce(), own_goals.EndsNearGoal()]:
        check(env)
    with pytest.raises(UsageError):
        check(own_goals.Shifted(own_goals.PaysTenfold()))


def test_a_run_is_refused_before_it_starts(tmp_path, capsys):
    settings = "env.id=tests.support.known_goals:Hop", "env.wrappers=[tests.support.known_goals:Tenths]"
    assert train(tmp_path / "run", *settings, "replay.hindsight=true") == 2
    assert "Tenths" in capsys.readouterr().err and not (tmp_path / "run").exists()


def test_a_goal_that_ends_the_episode_is_learned_at_its_true_value(tmp_path):
    settings = {"runtime": "inline", "run.dir": tmp_path, "run.steps": 3000, "replay.hindsight": True}
    settings |= {"algo.gamma": 0.9, "algo.hidden": [64, 64], "algo.lr": 3e-3, "replay.warmup": 200}
    assert paceline.train(EndsAtGoal, settings).eval_return == 1
    agent = paceline.load(tmp_path)
    pairs = [np.float32([[at], [goal]]) for at in range(4) for goal in range(4) if at != goal]
    values = [agent.values({"achieved_goal": at, "desired_goal": goal}).max() for at, goal in pairs]
    assert np.mean(values) == pytest.approx(1, abs=0.2)
