"""A run that is driven from outside: it advances in parts, and takes another's state."""

import time
from contextlib import ExitStack

import numpy as np
import pytest

from paceline.platform.storage.folder import open_for_writing
from paceline.platform.training.opening import open_session
from paceline.platform.training.run import open_run
from tests.support.commands import TINY, checkpoint, rows, train
from tests.support.plans import plan_for

TD3 = "algo=td3", "env=pendulum"
PPO = "algo=ppo", "algo.lr=[[0,0.01],[400,0]]"


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:

        def start(name, *overrides):
            plan = plan_for(*TINY, "runtime=inline", "wandb.mode=disabled", *overrides)
            folder = stack.enter_context(open_for_writing(str(tmp_path / name), resume=False))
            session = stack.enter_context(open_session(folder, plan, time.monotonic()))
            return stack.enter_context(open_run(session))

        yield start


def evaluations(folder):
    return [(row["updates"], row["eval/return"]) for row in rows(folder) if "eval/return" in row]


@pytest.mark.parametrize("algo", [TD3, PPO], ids=["td3", "ppo"])
def test_advancing_in_parts_gives_the_bits_and_the_evaluations_of_the_command(tmp_path, start, algo):
    assert train(tmp_path / "whole", *algo, "eval.every=64") == 0
    run = start("parts", *algo, "eval.every=64")
    assert (run.advance(until=70), run.progress.env_steps) == (True, 80)  # A rollout has 16 steps.
    assert (run.advance(until=70), run.progress.env_steps) == (True, 80)
    assert (run.advance(seconds=0), run.advance(until=128), run.advance()) == (True, True, False)
    run.finish()
    whole, parts = (checkpoint(tmp_path / name).read("state")["learner"] for name in ("whole", "parts"))
    np.testing.assert_equal(whole, parts)
    assert evaluations(tmp_path / "whole") == evaluations(tmp_path / "parts") != []


@pytest.mark.parametrize("algo", [TD3, PPO], ids=["td3", "ppo"])
def test_a_run_that_adopts_a_snapshot_goes_on_as_the_original_does(start, algo):
    """The twins have the original's replay and environments, and have had their learners replaced."""
    original, twin, control = (start(name, *algo) for name in ("original", "twin", "control"))
    stranger = start("stranger", *algo, "seed=1")
    stranger.advance(until=176)
    for run in original, twin, control:
        run.advance(until=96)
    snapshot = original.snapshot()
    original.advance()  # The snapshot must not change with it.
    for run in twin, control:
        run.adopt(stranger.snapshot())
        np.testing.assert_equal(tuple(run.snapshot()), tuple(stranger.snapshot()))
        assert (run.progress.env_steps, run.progress.updates) == (96, stranger.progress.updates)
    twin.adopt(snapshot)
    for run in twin, control:
        run.advance()
    np.testing.assert_equal(tuple(twin.snapshot()), tuple(original.snapshot()))
    assert twin.progress.updates == original.progress.updates > snapshot.learner["updates"]
    assert (control.progress.env_steps, control.snapshot().env_steps) == (208, 288)
    with pytest.raises(AssertionError):
        np.testing.assert_equal(control.snapshot().learner["tensors"], original.snapshot().learner["tensors"])
