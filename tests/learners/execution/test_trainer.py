"""What holds for every learner: groups, saving, publishing weights, and surviving NaNs."""

from dataclasses import replace

import numpy as np
import pytest

from paceline.core.data import select
from paceline.core.errors import RunError
from paceline.core.task import Field
from paceline.learners.common.learner import next_update
from paceline.learners.common.tensors import to_tensors
from paceline.learners.execution import trainer as trainer_module
from tests.support.learning import policy_of, tensors


def test_a_group_equals_its_batches_one_by_one(case):
    trainer, twin, group = case.trainer(), case.trainer(), case.group(0, 1, 2)
    priorities = trainer.train(group, 0)
    twin.learner.prepare(to_tensors(group), 0)
    updates = [next_update(twin.learner, to_tensors(select(group, k))) for k in range(3)]
    np.testing.assert_equal(tensors(trainer), tensors(twin))
    if updates[0].priorities is not None:
        np.testing.assert_array_equal(priorities, [update.priorities for update in updates])
    report = trainer.report(0)
    assert (report.version, report.updates, report.skipped) == (3, 3, 0)
    for name in updates[0].metrics:
        mean = np.mean([update.metrics[name] for update in updates])
        assert report.metrics[name] == pytest.approx(mean, abs=1e-6)


def test_a_restored_learner_makes_identical_further_updates(case):
    original, restored = (
        case.trainer(seed, normalize_observations=True, normalize_rewards=True) for seed in (0, 1)
    )
    original.train(case.group(*range(5), reward_scale=50), 0)
    state, later = original.learner.state(), case.group(5, 6, 7, 8, reward_scale=200)
    expected = original.train(later, 0)
    restored.restore(state)
    np.testing.assert_equal(restored.train(later, 0), expected)
    np.testing.assert_equal(tensors(restored), tensors(original))
    assert restored.report(0).updates == 4


def test_published_weights_are_a_copy_that_holds_the_normaliser(case):
    trainer, group = case.trainer(normalize_observations=True), case.group(0, 1)
    valid = group.episode_step >= 0 if hasattr(group, "episode_step") else np.ones((2, 16), bool)
    trainer.train(group, 0)
    policy = policy_of(case.make_config(normalize_observations=True), case.task, trainer.learner)
    weights, seen = trainer.weights(77), group.observation["vector"][valid]
    trainer.train(case.group(2, 3), 0)
    assert (weights.version, weights.env_steps) == (2, 77)
    np.testing.assert_equal(weights.arrays, {k: v.numpy() for k, v in policy.model.state_dict().items()})
    expected = (seen - seen.mean(0)) / seen.std(0)
    np.testing.assert_allclose(policy.inputs({"vector": seen})["vector"], expected, atol=1e-5)


def test_convolutions_are_trained(case):
    case.task = replace(case.task, fields={"image0": Field((1, 6, 6), "uint8", 1 / 255)}, frame_stack=2)
    trainer = case.trainer()
    before = trainer.weights(0).arrays
    trainer.train(case.group(0, 1, 2), 0)
    after = trainer.weights(0).arrays
    changed = {(after[name] != before[name]).any() for name in before if "convolutions" in name}
    assert changed == {True}
    assert trainer.report(0).skipped == 0


@pytest.mark.parametrize("max_grad_norm", [None, 0.01])
def test_a_nan_gradient_leaves_weights_and_optimiser_untouched(case, max_grad_norm):
    clips = hasattr(case.make_config(), "max_grad_norm")
    trainer = case.trainer(**{"max_grad_norm": max_grad_norm} if clips else {})
    trainer.train(case.group(*range(6)), 0)  # the seventh update moves no target network
    before = tensors(trainer)
    trainer.report(0)
    trainer.train(case.group(6, reward_scale=np.nan), 0)
    # SAC's actor and temperature and TD7's embeddings never see a reward, and go on.
    # FlashSAC's running statistics go on too, and projecting its weights again rounds them.
    part = {"sac": "critic", "td7": "critic", "flashsac": "critic_optimizer"}.get(case.make_config().name, "")
    spoilt = [name for name in before if name.startswith(part)]
    np.testing.assert_equal(*([state[name] for name in spoilt] for state in (tensors(trainer), before)))
    assert trainer.report(0).skipped == 1
    trainer.train(case.group(7), 0)
    assert trainer.report(0).skipped == 0
    assert all(np.isfinite(array).all() for array in tensors(trainer).values())


def test_only_a_persistent_nan_ends_the_run(case, monkeypatch):
    monkeypatch.setattr(trainer_module, "MAX_SKIPPED_IN_A_ROW", 4)
    trainer, good, bad = case.trainer(), case.group(0), case.group(0, reward_scale=np.nan)
    for group in (good, bad, bad, bad, good, bad, bad, bad):
        trainer.train(group, 0)
        trainer.report(0)
    trainer.report(0)  # one without updates does not break the streak
    trainer.train(bad, 0)
    with pytest.raises(RunError, match="NaN or infinite for 4 updates in a row"):
        trainer.report(0)
