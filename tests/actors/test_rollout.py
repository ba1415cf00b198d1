"""Actors with real policies: weights, seeds, normalisation, rewards and first priorities."""

import numpy as np
import pytest
import torch

from paceline.core.data import Weights, select
from paceline.platform.planning.resolve import resolve
from paceline.platform.runtimes.assembly import evaluation_factory, learner_factory
from tests.support.collecting import chunks_of, make_actor, make_planned_actor, sent
from tests.support.toy_envs import Counting


def small_plan(algo, env="CartPole-v1", **settings):
    return resolve(
        {
            "algo": {"name": algo, "hidden": [8], "batch_size": 16, **settings},
            "env": {"id": env},
            "actors": {"count": 3, "envs": 2, "rollout": 8},
            "learner": {"device": "cpu"},
        }
    )


def actors_of(plan, generation=0):
    return [make_planned_actor(plan, i, generation) for i in range(plan.config.actors.count)]


def test_new_weights_that_force_action_1_switch_every_actor():
    plan = small_plan("rainbow", n_step=1, categorical=False, noisy=True, noisy_epsilon=0)
    arrays = learner_factory(plan).make_trainer().weights(0).arrays
    for actor in actors_of(plan):
        for version, forced in [(1, 0), (7, 1)]:
            arrays["network.advantage.output.bias"][:] = 100 * np.eye(2)[forced]
            assert actor.wants(version)
            actor.load(Weights(arrays, version))
            chunk, report = actor.collect()
            assert chunk.data.rows.action.tolist() == [forced] * 16
            assert chunk.version == report.version == version
            assert not actor.wants(version)


def test_weights_do_not_change_in_the_middle_of_a_rollout(monkeypatch):
    actor, ticks = make_actor([Counting(9)]), iter(range(99))
    with monkeypatch.context() as patch:
        patch.setattr("paceline.actors.rollout.time", type("Clock", (), {"monotonic": lambda: next(ticks)}))
        assert actor.collect(seconds=2.5)[0] is None
    assert not actor.wants(1)
    assert [row[0] for row in sent(chunks_of(actor, 1))] == [[0], [1], [2], [3]]
    assert actor.wants(1)


def test_no_two_environments_or_actors_share_a_random_stream():
    plan = small_plan("td3", "Pendulum-v1", n_step=1)
    weights = learner_factory(plan).make_trainer().weights(0)

    def first_draws(generation):
        draws = []
        for actor in actors_of(plan, generation):
            draws += actor.stepper.streams[0].observation["vector"][:, 2].tolist()
            actor.load(weights)
            draws += actor.collect()[0].data.rows.action[:2, 0].tolist()
        return draws

    assert first_draws(0) == first_draws(0)
    assert len({*first_draws(0), *first_draws(1)}) == 24


def test_actors_and_evaluation_normalise_with_the_learners_statistics():
    plan = small_plan("a3c", "Pendulum-v1", normalize_observations=True)
    trainer, actor = learner_factory(plan).make_trainer(), actors_of(plan)[0]
    actor.load(trainer.weights(0))
    seen = actor.collect()[0].data
    trainer.train(select(seen, None), 0)
    model, values = trainer.learner.model, seen.observation["vector"].reshape(-1, 3)

    def mean_action(observation):
        inputs = ((observation - values.mean(0)) / values.std(0)).clip(-10, 10)
        return model.policy(torch.from_numpy(inputs)).detach()

    actor.load(trainer.weights(0))
    row = select(actor.collect()[0].data, 0)
    normal = torch.distributions.Normal(
        mean_action(row.observation["vector"]), model.distribution.log_std.detach().exp()
    )
    expected = normal.log_prob(torch.from_numpy(row.action)).sum(1)
    np.testing.assert_allclose(row.extras["log_prob"], expected, atol=1e-5)

    env, steps = evaluation_factory(plan).make_envs(1)[0], []
    step = env.step
    env.step = lambda action: steps.append((action, *step(action))) or steps[-1][1:]
    evaluation_factory(plan).make_evaluation([env], trainer.weights(0), 1, 0).play()
    assert steps[1][0] == pytest.approx(2 * mean_action(steps[0][1]).numpy(), abs=1e-5)


def test_rewards_are_clipped_before_they_are_summed_and_scores_are_not():
    chunk, report = make_actor([Counting(2, reward=-5)], length=2, n_step=2, clip_rewards=True).collect()
    assert chunk.data.rows.reward.tolist() == [-1.5, -1]
    assert report.episodes[0].score == -10


@pytest.mark.parametrize(("wanted", "expected"), [(True, [1.5, 2.5, 3.5]), (False, [np.nan] * 3)])
def test_first_priorities_come_from_the_policy_when_asked_for(wanted, expected):
    chunk, _ = make_actor([Counting(9)], n_step=2, stack=2, first_priorities=wanted).collect()
    np.testing.assert_array_equal(chunk.data.rows.priority, expected)


@pytest.mark.parametrize(("pace", "steps"), [(2.5, 2), (0.1, 1), (5.5, 8)])
def test_a_straggler_sends_what_it_managed_at_the_others_pace(monkeypatch, pace, steps):
    actor = make_actor([Counting(99)], length=8, n_step=None)
    clock = type(
        "Clock", (), {"monotonic": lambda: actor.stepper.streams[0].envs.envs[0].steps}
    )  # A step takes a second.
    monkeypatch.setattr("paceline.actors.rollout.time", clock)
    chunk, report = actor.collect(pace=pace)
    assert (report.steps, report.inserted, report.rollout_seconds) == (steps, 8, 8)
    assert chunk.data.episode_step[:, 0].tolist() == [*range(steps), *[-1] * (8 - steps)]
    assert actor.collect()[0].data.observation["vector"][0].item() == steps


def test_ppo_trains_with_the_statistics_that_collected_its_batch():
    plan = small_plan("ppo", epochs=1, minibatches=1)
    trainer, actor, means = learner_factory(plan).make_trainer(), actors_of(plan)[0], set()
    for _ in range(4):
        actor.load(trainer.weights(0))
        trainer.train(select(actor.collect()[0].data, None), 0)
        assert trainer.report(0).metrics["kl"] == pytest.approx(0, abs=1e-12)
        means.add(trainer.learner.model.inputs.mean[0].item())
    assert len(means) == 4
