import json
import os
import pty
import subprocess
import sys

import numpy as np
import pytest

from paceline.platform.cli import main
from tests.support.commands import (
    FAULTY,
    ROOT,
    TINY,
    checkpoint,
    confirmed_return,
    events,
    require,
    rows,
    spawn,
    summary,
    train,
)

ALGORITHMS = [("algo=rainbow",), ("algo=td3", "env=pendulum"), ("algo=a3c",), ("algo=a3c", "env=pendulum")]


def weights(folder):
    return np.concatenate([array.ravel() for array in checkpoint(folder).read("policy")["arrays"].values()])


@pytest.mark.parametrize("overrides", ALGORITHMS, ids=" ".join)
def test_a_seed_repeats_bit_for_bit(tmp_path, overrides):
    for name, seed in (("first", 1), ("again", 1), ("other", 2)):
        assert train(tmp_path / name, *overrides, f"seed={seed}", "eval.every=100") == 0
    assert summary(tmp_path / "first")["updates"] > 10
    assert weights(tmp_path / "first").tobytes() == weights(tmp_path / "again").tobytes()
    assert summary(tmp_path / "first")["eval_return"] == summary(tmp_path / "again")["eval_return"]
    assert weights(tmp_path / "first").tobytes() != weights(tmp_path / "other").tobytes()


def test_the_device_is_printed_and_stored(tmp_path, capsys):
    assert train(tmp_path, "learner.device=cpu") == 0
    assert "".join(capsys.readouterr()).count("The learner runs on the CPU.") == 1
    assert summary(tmp_path)["device"] == "cpu"


@pytest.mark.parametrize("observations", ["discrete", "tuple", "nested"])
@pytest.mark.parametrize(
    ("algo", "actions"), [("rainbow", "discrete"), ("td3", "lopsided"), ("a3c", "lopsided")]
)
def test_unusual_spaces_train(tmp_path, algo, actions, observations):
    kwargs = f"env.kwargs={{observations:{observations},actions:{actions}}}"
    overrides = f"algo={algo}", f"env.id={FAULTY}:AnySpaces-v0", kwargs, "env.frame_stack=2"
    assert train(tmp_path, *overrides, "eval.every=100") == 0
    assert summary(tmp_path)["updates"] > 10
    assert np.isfinite(weights(tmp_path)).all()


@pytest.mark.parametrize(
    "overrides",
    [
        ("env=pong", "algo.actor_priorities=true", "algo.actor_epsilons=true", "run.steps=64"),
        ("env=minatar_breakout", "algo.whole_episodes=true"),
        ("algo=a3c", "env.native_vector=true"),
    ],
    ids=" ".join,
)
def test_environment_families_train(tmp_path, overrides):
    assert train(tmp_path, *overrides, "actors.count=1") == 0
    assert summary(tmp_path)["updates"] > 0


@pytest.mark.parametrize("algo", ["rainbow", "a3c"])
def test_evaluation_uses_the_learners_statistics(tmp_path, capsys, algo):
    """Only a policy that normalises as its learner did can see this environment's signal."""
    task = (
        f"env.id={FAULTY}:FarFromZero-v0",
        "algo.gamma=0",
        "algo.lr=0.02",
        "algo.normalize_observations=true",
    )
    assert train(tmp_path, f"algo={algo}", *task, "run.steps=2000", "eval.every=2000") == 0
    assert summary(tmp_path)["eval_return"] == 10
    assert [row["episode/return"] for row in rows(tmp_path) if "episode/return" in row][
        -1
    ] > 6.5  # actors too
    capsys.readouterr()
    assert main(["eval", str(tmp_path), "--json", "--episodes", "3"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["returns"], result["mean_return"], result["stats"]) == ([10, 10, 10], 10, {})


def test_the_target_ends_the_run_with_the_weights_that_reached_it(tmp_path):
    limits = "run.steps=1e6", "run.target_return=10", "eval.every=64"
    assert train(tmp_path, f"env.id={FAULTY}:Plain-v0", "algo.lr=0.02", *limits) == 0
    assert summary(tmp_path)["status"] == "finished"
    assert confirmed_return(tmp_path) == 10
    assert summary(tmp_path)["best_step"] == summary(tmp_path)["env_steps"]
    steps, winner = summary(tmp_path)["env_steps"], weights(tmp_path)
    assert steps < 5000
    assert train(tmp_path, f"env.id={FAULTY}:Plain-v0", *limits, "run.resume=true") == 0
    assert (summary(tmp_path)["env_steps"], weights(tmp_path).tolist()) == (steps, winner.tolist())


def test_the_time_limit_ends_the_run(tmp_path):
    assert train(tmp_path, "run.steps=null", "run.seconds=0.5") == 0
    assert summary(tmp_path)["updates"] > 0


def test_a_free_ratio_still_trains_and_ends(tmp_path):
    assert train(tmp_path, "replay.ratio=null") == 0
    assert summary(tmp_path)["updates"] > 0


def test_an_occasional_nan_is_named_and_dropped(tmp_path):
    assert train(tmp_path, f"env.id={FAULTY}:NaNReward-v0", "env.kwargs.every=7") == 0
    assert "environment 0 of actor 0 gave a NaN or infinite reward" in events(tmp_path)
    assert np.isfinite(weights(tmp_path)).all()
    assert sum(row["learner/skipped_updates"] for row in rows(tmp_path)) == 0


def test_a_persistent_nan_ends_the_run(tmp_path, capsys):
    assert train(tmp_path, f"env.id={FAULTY}:NaNReward-v0", "env.kwargs.every=1") == 1
    assert "NaN or infinite reward 50 steps in a row" in capsys.readouterr().err
    assert summary(tmp_path)["status"] == "failed"


def test_a_persistent_nan_gradient_ends_the_run(tmp_path, capsys):
    assert train(tmp_path, "algo=td3", "env=pendulum", "algo.lr=1e30", "run.steps=1e5") == 1
    assert "gradient was NaN or infinite for 100 updates in a row" in capsys.readouterr().err


def test_inline_needs_no_ray_and_draws_a_live_bar_on_a_terminal(tmp_path):
    program = (
        "import sys; sys.modules['ray'] = None; from paceline.platform.cli import main; sys.exit(main())"
    )
    screen, terminal = pty.openpty()
    command = [sys.executable, "-c", program, "train", "runtime=inline", f"run.dir={tmp_path}", *TINY]
    subprocess.run(command, cwd=ROOT, stdout=terminal, env={**os.environ, "TERM": "xterm"}, check=True)
    shown = os.read(screen, 1 << 16).decode()
    assert "━" in shown
    assert "208 steps" in shown


@pytest.mark.parametrize(("chosen", "spins"), [({}, 5000), ({"OMP_WAIT_POLICY": "passive"}, 0)])
def test_a_learners_threads_spin_briefly_unless_the_user_chose(tmp_path, monkeypatch, chosen, spins):
    monkeypatch.delenv("GOMP_SPINCOUNT", raising=False)
    settings = "runtime=inline", "learner.threads=2", f"run.dir={tmp_path}"
    process = spawn("train", *TINY, *settings, env={"OMP_DISPLAY_ENV": "verbose", **chosen})
    output = process.communicate()[0]
    require("GOMP_SPINCOUNT" in output, "a torch built with GNU OpenMP")
    assert f"GOMP_SPINCOUNT = '{spins}'" in output
