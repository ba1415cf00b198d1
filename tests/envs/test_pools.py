"""EnvPool's tasks give true transitions and follow the seed."""

import gymnasium as gym
import numpy as np
import pytest

from paceline.actors.stream import StepStream
from paceline.core.errors import UsageError
from paceline.core.settings import AUTO
from paceline.envs.source import find_env
from paceline.envs.vector import LoopedEnvs, NativeEnvs
from paceline.platform.planning.resolve import resolve
from paceline.platform.runtimes.assembly import evaluation_factory
from tests.support.commands import rows, summary, train


def pushing_left(envs, seeds, steps=40):
    stream = StepStream(envs, seeds, 1, "the test")
    return stream, [stream.step(np.zeros(len(seeds), np.int64), {}) for _ in range(steps)]


def cartpoles(native, count=3, **kwargs):
    source = find_env("EnvPool/CartPole-v1", kwargs)
    return (
        NativeEnvs(source.make_vector(count)) if native else LoopedEnvs([source.make() for _ in range(count)])
    )


@pytest.mark.parametrize("native", [True, False])
def test_every_kept_step_follows_the_physics_of_gymnasiums_cartpole(native):
    stream, rows = pushing_left(cartpoles(native), [1, 2, 3])
    reference, kept = gym.make("CartPole-v1").unwrapped, 0
    for row in rows:
        for i in np.flatnonzero(row.episode_step >= 0):
            reference.reset()
            reference.state = row.observation["vector"][i]
            reached, reward, terminated, *_ = reference.step(0)
            assert row.next_observation["vector"][i] == pytest.approx(reached, abs=1e-5)
            assert (row.reward[i], row.terminated[i]) == (reward, terminated)
            kept += 1
    assert kept > 100
    assert {8 <= episode.score == episode.length <= 11 for _, episode in stream.episodes} == {True}


@pytest.mark.parametrize("native", [True, False])
def test_the_seed_decides_the_episodes(native):
    def first(seed):
        return cartpoles(native).reset([seed, seed + 1, seed + 2])["vector"]

    np.testing.assert_array_equal(first(2**62), first(2**62))
    assert len(np.unique([*first(7), *first(70)], axis=0)) == 6


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("limit", [5, 230])
def test_a_time_limit_can_be_shortened_and_lengthened(native, limit):
    source = find_env("EnvPool/MountainCar-v0", {"max_episode_steps": limit})
    stream, rows = pushing_left(
        NativeEnvs(source.make_vector(1)) if native else LoopedEnvs([source.make()]), [0], limit
    )
    assert [episode.length for _, episode in stream.episodes] == [limit]
    assert (rows[-1].truncated[0], rows[-1].terminated[0]) == (True, False)


@pytest.mark.parametrize("task", ["MiniGrid-Empty-5x5-v0", "Pendulum-v1", "MetaWorld.Reach-v3"])
def test_one_environment_gives_what_its_spaces_declare(task):
    with find_env(f"EnvPool/{task}", {}).make() as env:
        envs = LoopedEnvs([env])
        fields, (observation, _) = envs.codec.task(1).fields, env.reset(seed=0)
        reached = env.step(env.action_space.sample())[0]
        encoded = envs.codec.encode_each([envs.codec.split(each) for each in (observation, reached)])
    assert {name: array.shape for name, array in encoded.items()} == {
        name: (2, *field.shape) for name, field in fields.items()
    }


@pytest.mark.parametrize(
    ("task", "kwargs", "message"),
    [
        ("TicTacToe-v1", {}, "several players"),
        ("CartPole-v1", {"seed": 1}, "Remove env.kwargs.seed"),
        ("CartPole-v1", {"batch_size": 1}, "Remove env.kwargs.batch_size"),
        ("CartPole-v1", {"wind": 1}, "does not accept these env.kwargs"),
        ("Cartpole-v1", {}, "Did you mean EnvPool/CartPole-v1"),
    ],
)
def test_what_cannot_work_is_refused(task, kwargs, message):
    with pytest.raises(UsageError, match=message):
        find_env(f"EnvPool/{task}", kwargs).spaces()


def atari_plan(env_id, **env):
    return resolve({"env": {"id": env_id, **env}, "runtime": {"name": "inline"}})


def test_an_atari_pool_has_the_defaults_of_ale():
    pool, ale = (atari_plan(f"{name}/SpaceInvaders-v5") for name in ("EnvPool", "ALE"))
    assert pool.task == ale.task and pool.task.frame_stack == 4
    assert pool.config.env.clip_rewards and pool.config.eval.max_steps == ale.config.eval.max_steps
    played = pool.source.make_vector(1).unwrapped._pool.config
    assert played["repeat_action_probability"] == ale.source.spec.kwargs["repeat_action_probability"]
    assert atari_plan("EnvPool/SpaceInvaders-v5", kwargs={"stack_num": 4}).task.frame_stack == 1


def fire_until_the_end(env):
    """Returns the episode's rewards, and the lives that are left."""
    env.reset(seed=0)
    steps = [env.step(1)]
    while not steps[-1][2]:
        steps.append(env.step(1))
    return [step[1] for step in steps], steps[-1][4]["lives"]


@pytest.mark.parametrize("clip_rewards", [AUTO, False])
def test_evaluations_play_whole_unclipped_games_whatever_helps_training(clip_rewards):
    aids = {"reward_clip": True, "episodic_life": True}
    plan = atari_plan("EnvPool/SpaceInvaders-v5", kwargs=aids, clip_rewards=clip_rewards)
    rewards, lives = fire_until_the_end(evaluation_factory(plan).source.make())
    assert (rewards, lives) == fire_until_the_end(find_env("EnvPool/SpaceInvaders-v5", {}).make())
    assert lives == 0 and max(rewards) >= 5
    rewards, lives = fire_until_the_end(plan.training_source.make())
    assert lives == 2 and (max(rewards) >= 5 if clip_rewards else max(rewards) == 1)


def test_a_number_of_a_pools_info_chooses_the_best_policy(tmp_path):
    settings = "env.id=EnvPool/HalfCheetah-v5", "env.totals=[reward_ctrl]", "eval.best_by=x_position"
    assert train(tmp_path, *settings, "algo=ppo", "run.steps=32", "eval.every=1000") == 0
    (row,) = [row for row in rows(tmp_path) if "eval/return" in row]
    assert "eval/x_position" in row and row["eval/total.reward_ctrl"] < 0 and "eval/reward_ctrl" not in row
    assert not [text for text in summary(tmp_path)["warnings"] if "best_by" in text]
