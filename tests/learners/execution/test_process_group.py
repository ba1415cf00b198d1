"""Two learners in two processes, against one learner that takes the whole batch."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from paceline.core.data import Chunk, Rollout, concatenate, select
from paceline.core.errors import UsageError
from paceline.learners.common.optim import Adam
from paceline.learners.common.peers import Peers
from paceline.learners.execution.process_group import open_store
from paceline.learners.execution.trainer import Trainer
from paceline.platform.runtimes.assembly import learner_factory
from tests.platform.runtimes.ray.driving import plan_for
from tests.support import learner_pair as pairs
from tests.support.collecting import scalar_task
from tests.support.learning import (
    CONTINUOUS,
    MASKED,
    Case,
    ppo,
    rainbow,
    random_batch,
    random_rollout,
    td3,
    tensors,
    with_images,
)
from tests.support.recurrent import collect_group, recurrent_plan, trainer_and_actor

pytestmark = pytest.mark.xdist_group("learner pair")


@pytest.fixture(scope="module")
def both():
    with pairs.learner_pair() as call:
        yield call


def shuffle_as_two_learners_do(learner):
    """Each of PPO's learners orders its own steps by the same draw."""
    draw = learner.noise
    learner.noise = lambda size: draw(size // 2).repeat_interleave(2)


@pytest.mark.parametrize("images", [False, True])
def test_two_learners_on_halves_equal_one_on_the_whole_and_each_other_exactly(both, case, images):
    case.task = with_images(case.task) if images else case.task
    on_policy = {"normalize_advantages": True, "lr_decay_steps": 300, "max_grad_norm": 0.5}
    changes = on_policy if hasattr(case.make_config(), "estimator") else {}
    config = case.make_config(normalize_observations=True, normalize_rewards=True, lr=1e-3, **changes)
    groups = [case.group(0, 1, 2), case.group(3, 4, reward_scale=30), case.group(*range(5, 12))]
    one = Trainer(config.make_learner(case.task, 0, "cpu"), "cpu")
    if config.name == "ppo":
        shuffle_as_two_learners_do(one.learner)
    expected = [one.train(group, 100 * i) for i, group in enumerate(groups)]
    first, second = both(pairs.train_on_shares, config, case.task, groups, not images)
    np.testing.assert_equal(first[0], second[0])
    torch.testing.assert_close(first[0], tensors(one), atol=2e-5, rtol=2e-4)
    assert first[2] == second[2] == {}  # The recording, with its all-reduces, passed its checks.
    if expected[0] is not None:
        for whole, *halves in zip(expected, first[1], second[1], strict=True):
            np.testing.assert_allclose(np.stack(halves, 2).reshape(whole.shape), whole, atol=1e-4, rtol=1e-3)


def test_two_learners_adapt_their_rate_to_the_divergence_of_the_whole_batch(both):
    config, groups = ppo(desired_kl=0.6, lr=1e-3), [Case(ppo, CONTINUOUS, random_rollout).group(*range(4))]
    one = Trainer(config.make_learner(CONTINUOUS, 0, "cpu"), "cpu")
    shuffle_as_two_learners_do(one.learner)
    one.train(groups[0], 0)
    first, second = both(pairs.train_on_shares, config, CONTINUOUS, groups, True)
    assert first[0]["adapted_lr"] == second[0]["adapted_lr"] == pytest.approx(tensors(one)["adapted_lr"])
    assert first[0]["adapted_lr"] != pytest.approx(1e-3) and first[2] == {}


@pytest.mark.parametrize("algo", ["rainbow", "sac", "ppo"])
def test_two_recurrent_learners_equal_one(both, algo):
    plan = recurrent_plan(algo, "gru", *(["algo.minibatches=1"] if algo == "ppo" else []))
    one, actor = trainer_and_actor(plan)
    groups = [collect_group(plan, actor) for _ in range(3)]
    for group in groups:
        one.train(group, 0)
    (first, _), (second, _) = both(pairs.train_as_planned, learner_factory(plan), groups)
    np.testing.assert_equal(first, second)
    torch.testing.assert_close(first, tensors(one), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(
    "overrides",
    [
        ("algo=rainbow",),
        ("algo=td7", "env.kwargs.continuous=true", "algo.target_period=2"),
        ("algo=sac", "env.kwargs.continuous=true", "algo.recurrent=gru", "algo.sequence_length=2"),
        ("algo=a3c", "algo.central_critic=true"),
        ("algo=ppo", "algo.recurrent=lstm", "algo.minibatches=1", "algo.batch_size=32"),
    ],
    ids=" ".join,
)
def test_two_learners_of_a_team_equal_one_however_its_policies_rows_fall(both, overrides):
    plan = plan_for("env.id=tests.support.games:Cues", *overrides)
    one, actor = trainer_and_actor(plan)
    chunks = [actor.collect()[0].data for _ in range(3)]
    axis = int(isinstance(chunks[0], Rollout))
    data = concatenate(chunks if axis else [chunk.unpack() for chunk in chunks], axis)
    role = data.observation["role"][0, :, 0] if axis else data.observation["role"][:, 0]
    # The learners take turns at the rows. So they get equal shares, then unequal ones, then one policy
    # each, and last nothing at all of the second policy.
    groups = []
    for wanted in ([0, 0, 1, 1, 0, 0], [0, 1, 0, 0, 1, 1], [0, 1, 0, 1, 0, 1], [0] * 6):
        rows = [np.flatnonzero(role == member)[place] for place, member in enumerate(wanted)]
        groups.append(select(select(data, np.s_[:, rows] if axis else np.array(rows)), None))
    expected = [one.train(group, 0) for group in groups]
    first, second = both(pairs.train_as_planned, learner_factory(plan), groups)
    np.testing.assert_equal(first[0], second[0])
    torch.testing.assert_close(first[0], tensors(one), atol=1e-4, rtol=1e-3)
    for whole, *halves in () if axis else zip(expected, first[1], second[1], strict=True):
        np.testing.assert_allclose(np.stack(halves, 2).reshape(whole.shape), whole, atol=1e-4, rtol=1e-3)


def test_each_optimiser_step_makes_one_all_reduce_of_its_flat_gradient(both, case):
    config = case.make_config()
    tensors_after, _, _, sizes = both(
        pairs.train_on_shares, config, case.task, [case.group(*range(6))], False
    )[0]
    learner = config.make_learner(case.task, 0, "cpu")
    optimizers = [(name, module) for name, module in learner.named_children() if isinstance(module, Adam)]
    expected = [
        len(adam.flat) for name, adam in optimizers for _ in range(int(tensors_after[f"{name}.steps"]))
    ]
    validity = [12] * 6 if hasattr(config, "estimator") else []
    if config.name == "flashsac":  # Its batch statistics are no wider than a layer.
        sizes, expected = ([size for size in own if size > 2 * 2 * 32] for own in (sizes, expected))
    assert sorted(sizes) == sorted(expected + validity)


def test_a_nan_in_one_share_is_skipped_by_both(both):
    group = Case(rainbow, MASKED, random_batch).group(0)
    group.reward[0, -1] = np.nan
    untrained = rainbow().make_learner(MASKED, 0, "cpu").state()["tensors"]
    for result in both(pairs.train_on_shares, rainbow(), MASKED, [group], False):
        np.testing.assert_equal(result[0], untrained)


def test_learners_that_have_drifted_apart_are_aligned_again(both):
    group = Case(rainbow, MASKED, random_batch).group(0)
    first, second = both(pairs.train_after_drifting, rainbow(), MASKED, group)
    assert [np.array_equal(*pair) for pair in zip(first, second, strict=True)] == [True, False, True]


def replay_path():
    sizes = "algo.batch_size=64", "learner.count=2", "learner.group=3"
    plan = plan_for(*sizes, "algo.priority_exponent=1", "algo.beta_start=0.5")
    return replace(plan.data_path, task=scalar_task())


def test_importance_weights_are_normalised_over_the_whole_batch_and_priorities_go_back_apart(both):
    results = both(pairs.draw_from_replay, replay_path(), [[1, 1], [1, 7]], None)
    # The probabilities are 1/2 and 1/2 for the first learner, and 1/8 and 7/8 for the second.
    for rank, (group, following, consumed, masses) in enumerate(results):
        rarest = np.where((results[1][0].reward == 0).any(1, keepdims=True), 1 / 8, 1 / 2)
        probability = np.array([[1 / 2, 1 / 2], [1 / 8, 7 / 8]])[rank][group.reward.astype(int)]
        np.testing.assert_allclose(group.weight, (rarest / probability) ** 0.5, rtol=1e-6)
        assert (group.reward.shape, following, consumed) == ((3, 32), None, 3 * 64)
        assert masses.tolist() == [9 + rank] * 2


@pytest.mark.parametrize("absent", [0, 1])
def test_no_learner_trains_while_another_has_no_data(both, absent):
    results = both(pairs.draw_from_replay, replay_path(), [[1, 1], [1, 1]], absent)
    assert [result[:3] for result in results] == [(None, None, 0)] * 2


def test_a_group_that_a_late_reply_has_lengthened_is_cut(both):
    assert both(pairs.draw_with_a_late_reply, replay_path()) == [(3, 32)] * 2


def test_a_learner_that_failed_to_join_once_can_join_later(both):
    stores = [open_store("127.0.0.1") for _ in range(2)]
    addresses = [("127.0.0.1", store.port) for store in stores]
    assert both(pairs.join_again_after_a_failure, addresses) == [(True, 1), (False, 1)]


def test_a_batch_of_rollouts_is_dealt_out_by_environment(both):
    plan = plan_for("algo=a3c", "learner.count=2", "actors.rollout=6", "algo.batch_size=24")
    rollouts = [random_rollout(MASKED, seed, (6, 3)) for seed in range(3)]
    shares = both(pairs.draw_from_queue, plan.data_path, [Chunk(r, 18, "a", 0) for r in rollouts])
    dealt = concatenate([share for pair in zip(*shares, strict=True) for share in pair], axis=2)
    assert [share.reward.shape for share in shares[1]] == [(1, 6, 2)] * 2
    np.testing.assert_equal(select(dealt, 0), select(concatenate(rollouts, axis=1), np.s_[:, :8]))


def test_a_learner_with_an_optimiser_that_would_not_be_shared_is_refused():
    learner = td3().make_learner(CONTINUOUS, 0, "cpu")
    learner.extra = {"critics": torch.optim.SGD(learner.critics.parameters())}
    with pytest.raises(UsageError, match=r"kit\.Adam.*learner\.count=1"):
        Trainer(learner, "cpu").share_updates_with(Peers())
