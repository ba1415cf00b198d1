"""A run on Ray takes another run's state."""

import time

import numpy as np

from paceline.platform.storage.folder import open_for_writing
from paceline.platform.training.opening import open_session
from paceline.platform.training.run import Snapshot, open_run
from tests.platform.runtimes.ray.driving import plan_for
from tests.support.commands import checkpoint, summary, train


def test_a_run_on_ray_goes_on_from_an_inline_runs_state(tmp_path):
    assert train(tmp_path / "inline", "run.steps=400") == 0
    theirs = checkpoint(tmp_path / "inline").read("state")["learner"]
    plan = plan_for("wandb.mode=disabled", "algo.n_step=1", "seed=1")
    with (
        open_for_writing(str(tmp_path / "ray"), resume=False) as folder,
        open_session(folder, plan, time.monotonic()) as session,
        open_run(session) as run,
    ):
        assert (run.advance(until=96), run.progress.env_steps, run.progress.updates) == (True, 96, 8)
        run.adopt(Snapshot(theirs, 400))
        np.testing.assert_equal(tuple(run.snapshot()), (theirs, 400))
        np.testing.assert_equal(run.runtime.recent_snapshot()[0]["learner"], theirs)  # A replacement's start.
        assert not run.advance()
        run.finish()
    result, policy = summary(tmp_path / "ray"), checkpoint(tmp_path / "ray").read("policy")
    assert (result["env_steps"], result["updates"]) == (208, theirs["updates"] + (208 - 96) * 2 // 16)
    assert policy["env_steps"] == 400 + 208 - 96
