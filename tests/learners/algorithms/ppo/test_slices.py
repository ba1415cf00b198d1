"""PPO's update is the same, up to rounding, when it works through its batch in slices."""

import math
from contextlib import closing

import pytest
import torch

from paceline.learners.algorithms.ppo import learner as ppo
from paceline.platform.runtimes.inline import InlineRuntime
from tests.support.colocation import AIM
from tests.support.plans import plan_for


def after_two_updates(*settings):
    sizes = "algo.hidden=[8]", "actors.envs=22", "actors.rollout=5", "algo.minibatches=2", "algo.epochs=2"
    plan = plan_for(*AIM, "algo=ppo", "algo.desired_kl=1e-4", "learner.device=cpu", *sizes, *settings)
    with closing(InlineRuntime(plan)) as runtime:
        runtime.start(None, 0)
        report = [runtime.advance(0, math.inf) for _ in range(2)][-1][-1]
        assert (report.version, report.warnings) == (2, {})
        parts = {key[0][0].__name__ for key in runtime._trainer.executor.usual.calls}
        return runtime.snapshot()[0]["learner"]["tensors"], report.metrics, parts


@pytest.mark.parametrize("settings", [(), ("algo.recurrent=gru",)])
def test_slices_give_the_whole_minibatchs_step(monkeypatch, settings):
    *whole, parts = after_two_updates(*settings)
    assert "_step" in parts
    monkeypatch.setattr(ppo, "SLICE_FLOATS", 0)
    monkeypatch.setattr(ppo, "LEAST_SLICE_ROWS", 16)
    *sliced, parts = after_two_updates(*settings)
    assert parts == {"_appraisal", "_share_of_step", "_take_step"}
    torch.testing.assert_close(sliced, whole, rtol=1e-3, atol=1e-5)
