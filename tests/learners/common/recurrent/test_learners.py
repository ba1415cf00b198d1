"""What holds for every recurrent learner, on data from its own real actor."""

import numpy as np
import pytest
import torch

from paceline.core.data import map_arrays, select
from paceline.core.protocols import Explorer
from paceline.core.recurrence import STATE
from paceline.core.task import MASK, PREVIOUS, VECTOR
from paceline.learners.common.encoders import Encoder
from paceline.learners.common.learner import next_update
from paceline.learners.common.on_policy.learner import flatten
from paceline.learners.common.tensors import to_tensors
from tests.support.learning import assert_close, tensors
from tests.support.recurrent import collect_group, recurrent_plan, trainer_and_actor

REPLAY = [("rainbow", "lstm"), ("td3", "gru"), ("sac", "gru")]
ALL = [*REPLAY, ("ppo", "lstm"), ("a3c", "gru")]


def warmed_up(algo, cell, *overrides):
    """Returns a trainer whose statistics have seen data, and a group that its present weights collected."""
    plan = recurrent_plan(algo, cell, *overrides)
    trainer, actor = trainer_and_actor(plan)
    trainer.train(collect_group(plan, actor), 0)
    actor = trainer_and_actor(plan)[1]
    actor.load(trainer.weights(0))
    actor.collect()  # The group then begins in mid-episode.
    return plan, trainer, collect_group(plan, actor)


@pytest.mark.parametrize("cell", ["gru", "lstm"])
@pytest.mark.parametrize("stack", [1, 2])
def test_ppos_first_ratio_is_one(cell, stack):
    _, trainer, group = warmed_up(
        "ppo", cell, "algo.epochs=1", "algo.minibatches=1", f"env.frame_stack={stack}"
    )
    rollout = to_tensors(select(group, 0))
    assert rollout.extras[STATE][0].any() and (rollout.episode_step[1:] == 0).any()
    assert_close(trainer.learner.assess(rollout).log_prob.detach(), flatten(rollout).extras["log_prob"])
    assert abs(next_update(trainer.learner, rollout).metrics["kl"]) < 1e-10


def test_a_next_value_is_the_following_rows_value_or_else_stays_in_its_own_episode():
    _, trainer, group = warmed_up("a3c", "gru")
    learner, rollout = trainer.learner, to_tensors(select(group, 0))
    values, next_values = (
        v.detach().view(8, 4) for v in (learner.assess(rollout).value, learner._next_values(rollout))
    )
    goes_on = ~rollout.truncated[:-1]
    assert_close(next_values[:-1][goes_on], values[1:][goes_on])
    # With the last observation put in place of the next episode's first, the rows agree there too.
    for name, steps in rollout.observation.items():
        steps[1:][~goes_on] = rollout.next_observation[name][:-1][~goes_on]
    assert_close(next_values[:-1][~goes_on], learner.assess(rollout).value.detach().view(8, 4)[1:][~goes_on])
    assert (~goes_on).any()


@pytest.mark.parametrize(("algo", "cell"), REPLAY)
@pytest.mark.parametrize("stack", [1, 3])
def test_unrolling_a_stored_sequence_gives_the_states_that_the_actor_had(algo, cell, stack):
    plan = recurrent_plan(algo, cell, f"env.frame_stack={stack}", "actors.envs=1", "actors.rollout=7")
    trainer, actor = trainer_and_actor(plan)
    policy, seen = actor.stepper._policy, []
    (encoder,) = (part for part in policy.model.modules() if isinstance(part, Encoder))
    step = encoder.recall
    encoder.recall = lambda *arguments: seen.append(step(*arguments)) or seen[-1]
    batch = trainer.learner.sequence_reader.transitions(to_tensors(actor.collect()[0].data.unpack()))
    features = encoder(policy.model.inputs(batch.observation)).view(4, 4, -1)
    for sequence, steps in enumerate(([0, 1, 2, 3], [2, 3, 4, 5], [4, 5, 6, 4], [6] * 4)):
        assert_close(features[:, sequence], torch.cat([seen[t][0].features for t in steps]))


@pytest.mark.parametrize(("algo", "cell"), ALL)
def test_no_state_crosses_a_reset_or_reaches_another_environment(algo, cell):
    plan, trainer, _ = warmed_up(algo, cell)
    actor = trainer_and_actor(plan)[1]
    actor.load(trainer.weights(0))
    actor.collect()
    policy, observation = actor.stepper._policy, actor.stepper.streams[0].observation

    def step(state, first):
        explorer = Explorer(np.random.default_rng(0), np.zeros(2))
        return policy.decide(observation, {STATE: state}, np.array(first), explorer).state[STATE]

    state = np.random.default_rng(0).normal(size=policy.initial_state(2)[STATE].shape).astype(np.float32)
    other = state * np.float32([[5], [1]])
    assert (step(state, [False, False]) == step(other, [False, False])).all(1).tolist() == [False, True]
    np.testing.assert_equal(step(state, [True, False]), step(other, [True, False]))


@pytest.mark.parametrize(("algo", "cell"), REPLAY)
def test_what_padding_holds_changes_nothing(algo, cell):
    results = []
    for spoil in (False, True):
        _, trainer, group = warmed_up(algo, cell, "algo.batch_size=32")
        padding = np.arange(6) >= group.end[..., None]
        assert padding.any()
        if spoil:
            group.reward[padding], group.discount[padding], group.action[padding] = 1e3, 0.3, 1
            for name in (VECTOR, "image0"):
                group.observation[name].reshape(1, 8, 7, -1)[:, :, 1:][padding] = 3
        results.append((trainer.train(group, 0), trainer.train(group, 0), tensors(trainer)))
    np.testing.assert_equal(*results)


@pytest.mark.parametrize(("algo", "cell"), REPLAY)
def test_the_rows_that_stand_in_for_padding_carry_no_gradient(algo, cell):
    results = []
    for other_rows in (False, True):
        _, trainer, group = warmed_up(algo, cell, "algo.batch_size=32")
        batch = trainer.learner.sequence_reader.transitions(to_tensors(select(group, 0)))
        if other_rows:
            for rows in (batch.observation.rows, batch.next_observation.rows):
                rows[batch.weight == 0] = 0
        trainer.learner.sequence_reader = None  # The batch has been read.
        for _ in range(2):
            next_update(trainer.learner, batch)
        results.append(tensors(trainer))
    assert not batch.weight.all()
    np.testing.assert_equal(*results)


@pytest.mark.parametrize(("algo", "cell"), REPLAY)
def test_the_burn_in_shapes_the_state_and_carries_no_gradient(algo, cell):
    _, trainer, group = warmed_up(algo, cell, "algo.batch_size=32")
    model, sequences = trainer.learner.model, to_tensors(select(group, 0))
    encoder = (model.network if algo == "rainbow" else model.actor).encoder
    inputs = model.inputs(trainer.learner.sequence_reader.transitions(sequences).observation)
    vector, state = inputs.steps[VECTOR].requires_grad_(), inputs.state.requires_grad_()
    features = encoder(inputs)
    gradient, of_state = torch.autograd.grad(features.sum(), [vector, state], allow_unused=True)
    real = (torch.arange(7)[:, None] >= 2) & (torch.arange(7)[:, None] < sequences.end)
    assert gradient.view(7, 8, -1).any(2).equal(real) and of_state is None
    changed = encoder(
        inputs._replace(steps=inputs.steps | {VECTOR: vector + (torch.arange(56) < 16)[:, None]})
    )
    in_mid_episode = sequences.observation[PREVIOUS].view(8, 7, -1)[:, 2, -1] > 0
    assert (changed != features).view(4, 8, -1)[0].any(1).equal(in_mid_episode) and in_mid_episode.any()


def test_masks_belong_to_the_steps_that_are_trained_on():
    _, trainer, group = warmed_up("rainbow", "gru", "algo.batch_size=32")
    batch = trainer.learner.sequence_reader.transitions(to_tensors(select(group, 0)))
    assert (
        batch.observation.present[MASK].gather(1, batch.action[:, None]).all()
        and not batch.observation.present[MASK].all()
    )


@pytest.mark.parametrize(("algo", "cell"), ALL)
def test_recorded_updates_equal_plain_ones_and_train_the_memory(algo, cell):
    plans = [recurrent_plan(algo, cell, f"learner.graph={graph}") for graph in (False, True)]
    (plain, actor), (fast, _) = map(trainer_and_actor, plans)
    before = tensors(plain)
    group = map_arrays(
        lambda *parts: np.concatenate(parts), *(collect_group(plans[0], actor) for _ in range(3))
    )
    for _ in range(3):
        np.testing.assert_equal(fast.train(group, 0), plain.train(group, 0))
    np.testing.assert_equal(tensors(fast), tensors(plain))
    assert not fast.report(0).warnings and any(fast.executor.usual.graphs.values())
    assert {
        (array != before[name]).any()
        for name, array in tensors(plain).items()
        if "memory" in name and not name.startswith("target")
    } == {True}


def test_actors_compute_first_priorities_as_the_learner_does():
    r2d2 = (
        "algo.categorical=false",
        "algo.value_rescaling=true",
        "algo.noisy=false",
        "algo.actor_priorities=true",
    )
    trainer, actor = trainer_and_actor(recurrent_plan("rainbow", "lstm", *r2d2))
    written = actor.collect()[0].data
    update = next_update(trainer.learner, to_tensors(written.unpack()))
    np.testing.assert_allclose(written.rows.priority, update.priorities, rtol=1e-5)
