"""The learning rate that follows `algo.desired_kl`."""

import pytest
import torch

from paceline.core.errors import UsageError
from paceline.learners.algorithms.ppo.learner import adapted_rate
from paceline.learners.execution.compiling.timing import CompileTiming
from tests.support.fake_compiler import FakeCompiler
from tests.support.learning import CONTINUOUS, Case, assert_close, ppo, random_rollout, tensors
from tests.support.plans import plan_for

PPO = Case(ppo, CONTINUOUS, random_rollout)
FAR, NEAR = 1e-6, 1e6
"""The desired divergences that every minibatch is far above, and far below."""


def test_the_rate_moves_only_outside_half_and_twice_the_desired_divergence():
    kl = torch.tensor([0.021, 0.019, 0.006, 0.004, torch.nan, 1, 0, 1, 0])
    rate = torch.tensor([3e-3] * 5 + [1.2e-5, 9e-3, 1e-6, 0.1])
    expected = [2e-3, 3e-3, 3e-3, 4.5e-3, 3e-3, 1e-5, 1e-2, 1e-6, 0.1]
    assert adapted_rate(rate, kl, 0.01).tolist() == pytest.approx(expected)


@pytest.mark.parametrize(("desired", "factor"), [(FAR, 1 / 1.5), (NEAR, 1.5)])
def test_each_minibatch_steps_with_the_rate_that_it_has_just_adapted(desired, factor):
    once = {"epochs": 1, "minibatches": 1}
    adapting = PPO.trainer(lr=1e-3, desired_kl=desired, **once)
    fixed = PPO.trainer(lr=1e-3 * factor, critic_lr_scale=1 / factor, **once)
    for trainer in (adapting, fixed):
        trainer.train(PPO.group(0), 0)
    assert_close(tensors(adapting), tensors(fixed) | {"adapted_lr": tensors(adapting)["adapted_lr"]})
    assert adapting.report(0).metrics["lr"] == pytest.approx(1e-3 * factor)


@pytest.mark.parametrize("compiling", [None, CompileTiming(True, True)])
def test_recorded_and_compiled_updates_adapt_alike(compiling, monkeypatch, tmp_path):
    """Either would warn of an update that reads a value on the host."""
    FakeCompiler(monkeypatch, tmp_path)
    plain, fast = PPO.trainer(desired_kl=FAR), PPO.trainer(graph=True, compiling=compiling, desired_kl=FAR)
    for trainer in (plain, fast):
        trainer.train(PPO.group(0, 1, 2), 0)
    assert float(tensors(fast)["adapted_lr"]) == pytest.approx(0.01 / 1.5**12, rel=1e-4)
    assert_close(tensors(fast), tensors(plain))
    assert not fast.report(0).warnings and fast.executor.compiled == bool(compiling)


@pytest.mark.parametrize(
    ("before", "after", "rate"), [(FAR, FAR, 0.01 / 1.5**4), (FAR, None, 0.01), (None, FAR, 0.01)]
)
def test_a_resumed_run_keeps_its_rate_and_may_start_or_stop_adapting(before, after, rate):
    first, second = PPO.trainer(desired_kl=before), PPO.trainer(desired_kl=after)
    first.train(PPO.group(0), 0)
    second.restore(first.learner.state())
    assert float(second.learner.optimizer.lr) == pytest.approx(rate)


@pytest.mark.parametrize("schedule", ["algo.lr_decay_steps=1000", "algo.lr=[[0,1e-3],[1000,1e-4]]"])
def test_a_schedule_of_the_rate_is_refused(schedule):
    with pytest.raises(UsageError, match="desired_kl sets the learning rate"):
        plan_for("algo=ppo", "algo.desired_kl=0.01", schedule)
