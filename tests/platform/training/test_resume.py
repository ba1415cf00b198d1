import errno
import json
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

from paceline.platform.cli import main
from paceline.platform.storage import bundles
from paceline.platform.storage.checkpoints import Checkpoints
from paceline.platform.storage.folder import open_for_writing
from paceline.platform.training import checkpointer
from tests.support.commands import (
    FAULTY,
    ROOT,
    TINY,
    checkpoint,
    events,
    rows,
    spawn,
    summary,
    train,
    wait_until,
)

RESUME = "run.resume=true"


@pytest.fixture(autouse=True)
def no_interim_checkpoints(monkeypatch):
    """On a slow machine, they would change the numbers of the bundles that these tests count."""
    monkeypatch.setattr(checkpointer, "INTERIM_SECONDS", 1e6)


def learner(folder):
    return checkpoint(folder).read("state")["learner"]


def saved_replay(folder):
    """Each stored transition's observation and mass, in a fixed order."""
    from paceline.core.data import Transitions

    bundle = Checkpoints(folder, pytest.fail).replay()
    pieces = [
        Transitions.from_state(bundle.read(name)) for name in bundle.manifest["files"] if "piece" in name
    ]
    table = [np.column_stack([p.unpack().observation["vector"], p.rows.priority]) for p in pieces]
    return sorted(np.concatenate(table).tolist())


@pytest.mark.parametrize(
    "overrides",
    [
        ("algo=rainbow", "algo.normalize_observations=true", "env.frame_stack=3", "algo.beta_steps=1000"),
        ("algo=rainbow", "algo.noisy=false", "algo.epsilon_steps=900", "algo.whole_episodes=true"),
        ("algo=td3", "env=pendulum", "algo.prioritized=true", "algo.n_step=3"),
        ("algo=a3c", "env=pendulum", "algo.batch_size=24", "algo.lr_decay_steps=1000"),
        ("algo=sac", "env=pendulum"),
        ("algo=flashsac", "env=pendulum"),
        ("algo=td7", "env=pendulum", "algo.target_period=7"),
        ("algo=ppo", "algo.batch_size=32", "algo.lr_decay_steps=1000"),
    ],
    ids=" ".join,
)
def test_a_resumed_run_ends_with_the_weights_of_an_uninterrupted_one(tmp_path, overrides):
    overrides = *overrides, "checkpoint.replay=true", "eval.every=300"
    train(tmp_path / "whole", *overrides, "run.steps=1000")
    for steps in (20, 530, 1000):  # in the warm-up, and in mid-episode with replay wrapped around
        assert train(tmp_path / "parts", *overrides, RESUME, f"run.steps={steps}") == 0
    whole, parts = learner(tmp_path / "whole"), learner(tmp_path / "parts")
    assert whole["updates"] == parts["updates"] > 30
    for name, tensor in whole["tensors"].items():
        np.testing.assert_array_equal(tensor, parts["tensors"][name], name)


def test_episodes_that_cannot_be_replayed_start_afresh(tmp_path):
    env = f"env.id={FAULTY}:AnySpaces-v0"  # its observations do not come from np_random
    train(tmp_path, env)
    assert train(tmp_path, env, RESUME, "run.steps=400") == 0
    assert "cannot be restored, so new ones begin" in events(tmp_path)


def test_replay_and_priorities_move_into_another_number_of_shards(tmp_path):
    train(tmp_path, "checkpoint.replay=true")
    before = saved_replay(tmp_path)
    assert len({row[-1] for row in before}) > 50
    assert train(tmp_path, "checkpoint.replay=true", RESUME, "replay.shards=3", "actors.count=1") == 0
    assert saved_replay(tmp_path) == before


@pytest.mark.parametrize("change", ["algo.gamma=0.5", "algo.n_step=1", "env.clip_rewards=true"])
def test_saved_returns_are_not_trained_on_under_other_settings(tmp_path, change):
    train(tmp_path, "checkpoint.replay=true")
    for steps in (240, 272):  # The second finds a checkpoint with the new setting, and still the old replay.
        assert train(tmp_path, RESUME, change, f"run.steps={steps}", "checkpoint.replay=false") == 0
        assert rows(tmp_path)[-1]["replay/size"] <= 32
    name = change.partition("=")[0].partition(".")[2]
    assert events(tmp_path).count(f"holds returns for another {name}, so it warms up again") == 2


def test_replay_of_format_1_is_not_taken_for_that_of_a_later_resume(tmp_path):
    folder = shutil.copytree(ROOT / "tests/fixtures/format-1/rainbow", tmp_path / "run")
    again = f"--config-dir={folder}", "--config-name=config", f"run.dir={folder}", RESUME, "algo.gamma=0.5"
    for extra in (32, 64):
        steps = summary(folder)["env_steps"] + extra
        assert main(["train", *again, "checkpoint.replay=false", f"run.steps={steps}"]) == 0
    assert events(folder).count("holds returns for another gamma, so it warms up again") == 2


@pytest.mark.parametrize(
    ("change", "power"), [("algo.prioritized=false", 0), ("algo.priority_exponent=1", 2)]
)
def test_saved_priorities_are_converted_to_another_exponent(tmp_path, change, power):
    train(tmp_path, "checkpoint.replay=true")
    before = np.array(saved_replay(tmp_path))
    assert train(tmp_path, "checkpoint.replay=true", RESUME, change) == 0
    np.testing.assert_allclose(np.array(saved_replay(tmp_path))[:, -1], before[:, -1] ** power)


@pytest.mark.parametrize(("with_replay", "new_updates"), [("true", 26), ("false", 20)])
def test_a_resume_makes_no_burst_of_updates(tmp_path, with_replay, new_updates):
    """208 more steps at an eighth of an update each, less a second warm-up if replay was not saved."""
    train(tmp_path, f"checkpoint.replay={with_replay}")
    before = learner(tmp_path)
    train(tmp_path, RESUME, "run.steps=416")
    after = learner(tmp_path)
    assert after["updates"] - before["updates"] == pytest.approx(new_updates, abs=2)
    assert after["tensors"]["optimizer.steps"] == after["updates"]
    assert summary(tmp_path)["env_steps"] == 416


def test_metrics_are_neither_lost_nor_doubled_when_a_run_falls_back(tmp_path):
    train(tmp_path)
    kept = rows(tmp_path)
    train(tmp_path, RESUME, "run.steps=400")
    undone = rows(tmp_path)[len(kept) :]
    shutil.rmtree(checkpoint(tmp_path).path)  # as if killed just before that save
    train(tmp_path, RESUME, "run.steps=304")
    assert rows(tmp_path)[: len(kept)] == kept
    steps = [row["env_steps"] for row in rows(tmp_path)]
    assert steps == sorted(steps)
    assert steps[-1] == 304
    assert rows(tmp_path, "metrics.undone") == undone


def test_a_checkpoint_from_eight_actors_and_a_gpu_resumes_with_two_on_a_cpu(tmp_path):
    train(tmp_path, "actors.count=8")
    saved = checkpoint(tmp_path)
    state = saved.read("state")
    # The generator's state is all that a checkpoint holds of its device.
    state["learner"]["generator"] = {"cuda": np.zeros(16, np.uint8)}
    saved.manifest["config"]["learner"]["device"] = "cuda"
    files = [("state", state), ("policy", saved.read("policy"))]
    bundles.BundleSeries(saved.path.parent, "state").write(saved.manifest, files, keep=1)
    assert train(tmp_path, RESUME, "actors.count=2", "learner.device=cpu", "run.steps=400") == 0
    assert learner(tmp_path)["updates"] > state["learner"]["updates"]
    assert "Changed: actors.count 8 -> 2, learner.device cuda -> cpu" in events(tmp_path)


def test_old_checkpoints_are_pruned_and_the_best_is_kept(tmp_path):
    train(tmp_path, "checkpoint.seconds=1e-6", "checkpoint.keep=2", "eval.every=32", "eval.max_steps=200")
    assert sorted(path.name[:5] for path in (tmp_path / "checkpoints").iterdir()) == [
        "best-",
        "repla",
        "state",
        "state",
    ]
    best = max(row["eval/return"] for row in rows(tmp_path) if "eval/return" in row)
    assert Checkpoints(tmp_path, pytest.fail).best().manifest["eval_return"] == best


@pytest.mark.parametrize("name", ["state.safetensors", "manifest.json"])
def test_a_truncated_checkpoint_falls_back_to_the_one_before(tmp_path, capsys, name):
    train(tmp_path)
    train(tmp_path, RESUME, "run.steps=400")
    os.truncate(checkpoint(tmp_path).path / name, 100)
    assert train(tmp_path, RESUME, "run.steps=400") == 0
    said = capsys.readouterr().out
    assert "Warning: state-00000002 is damaged" in said
    assert said.count("from step 208") == 2


def test_a_newer_format_is_refused(tmp_path, capsys):
    train(tmp_path)
    saved = checkpoint(tmp_path)
    (saved.path / "manifest.json").write_text(json.dumps({"format": bundles.FORMAT + 1}))
    assert train(tmp_path, RESUME) == main(["eval", str(tmp_path)]) == 2
    assert capsys.readouterr().err.count("Upgrade Paceline") == 2


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ((), "already holds a run. Add run.resume=true"),
        ((RESUME, "algo.hidden=[9]"), "The checkpoint has algo.hidden=[8], not [9]"),
        ((RESUME, "algo=a3c"), "The checkpoint has algo.name=rainbow, not a3c"),
        ((RESUME, "env.id=Acrobot-v1"), "other observations or actions"),
    ],
)
def test_a_refused_run_leaves_the_folder_as_it_was(tmp_path, capsys, overrides, expected):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    train(tmp_path)
    before = contents()
    assert train(tmp_path, *overrides) == 2
    assert expected in capsys.readouterr().err
    assert contents() == before


def test_a_users_own_config_file_is_never_overwritten(tmp_path):
    (tmp_path / "config.yaml").write_text("mine: 1\n")
    assert train(tmp_path, RESUME) == 2
    assert (tmp_path / "config.yaml").read_text() == "mine: 1\n"


def test_two_runs_cannot_write_one_folder(tmp_path, capsys):
    with open_for_writing(str(tmp_path), resume=True):
        assert train(tmp_path, RESUME) == 2
    assert "Another run is writing" in capsys.readouterr().err
    assert train(tmp_path, RESUME) == 0


def test_a_full_disk_spares_the_previous_checkpoint(tmp_path, capsys, monkeypatch):
    write = bundles.write_durably

    def fill_up(path, data):
        if path.name != "policy.safetensors":
            return write(path, data)
        write(path, data[:10])
        raise OSError(errno.ENOSPC, "No space left on device")

    train(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(bundles, "write_durably", fill_up)
        assert train(tmp_path, RESUME, "run.steps=400", "checkpoint.seconds=1e-6") == 1
    assert "training goes on and will try again" in events(tmp_path)
    assert "Cannot save the last checkpoint: [Errno 28] No space left" in capsys.readouterr().err
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["state-00000001"]
    assert train(tmp_path, RESUME, "run.steps=400") == 0


def test_fifty_kills_at_random_moments_never_spoil_a_run(tmp_path):
    command = [sys.executable, "-m", "tests.support.kill_repeatedly", str(tmp_path)]
    outcome = json.loads(subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout)
    assert outcome["statuses"] == [-signal.SIGKILL] * 50  # none ended by itself, as a failed resume would
    assert outcome["in_mid_save"] >= 10
    assert outcome["steps"] == sorted(outcome["steps"])
    steps = outcome["steps"][-1] + 160
    assert train(tmp_path, RESUME, f"run.steps={steps}") == 0
    logged = [row["env_steps"] for row in rows(tmp_path)]
    assert logged == sorted(logged)
    assert logged[-1] == steps > 500


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_stops(tmp_path, number):
    process = spawn("train", "runtime=inline", f"run.dir={tmp_path}", *TINY, "run.steps=null")
    wait_until(lambda: rows(tmp_path))
    process.stdout.close()  # as when the same Ctrl-C ends a `| tee`
    process.send_signal(number)
    assert process.wait(60) == 128 + number
    assert summary(tmp_path)["status"] == "stopped"
    assert learner(tmp_path)["updates"] == summary(tmp_path)["updates"] > 0


@pytest.mark.parametrize(
    "stored", sorted(ROOT.glob("tests/fixtures/format-*/*")), ids=lambda p: f"{p.parent.name}-{p.name}"
)
def test_runs_stored_by_every_release_open_whole(tmp_path, capsys, stored):
    folder = shutil.copytree(stored, tmp_path / "run")
    before = summary(folder)
    assert main(["eval", str(folder), "--latest", "--json"]) == main(["eval", str(folder), "--best"]) == 0
    returns = json.loads(capsys.readouterr().out.splitlines()[0])["returns"]
    assert returns == pytest.approx(json.loads((folder / "returns.json").read_text())["returns"], rel=1e-3)
    again = [
        "--config-dir",
        str(folder),
        "--config-name",
        "config",
        f"run.dir={folder}",
        RESUME,
        "run.steps=400",
    ]
    assert main(["train", *again]) == 0
    assert rows(folder)[: len(rows(stored))] == rows(stored)
    assert summary(folder)["updates"] > before["updates"]
    assert "No replay was saved" not in events(folder)
    assert "new ones begin" not in events(folder)
