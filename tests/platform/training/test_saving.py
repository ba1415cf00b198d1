"""What is saved while training goes on, when a run fails, and when the disk is full."""

import threading

import numpy as np
import pytest

from paceline.platform.planning import memory
from paceline.platform.runtimes import shard
from tests.support.collecting import numbered, scalar_task
from tests.support.commands import FAULTY, TINY, checkpoint, events, rows, summary, train, wait_until
from tests.support.hosts import Host

RESUME = "run.resume=true"
SCREEN = (
    f"env.id={FAULTY}:Noise-v0",
    "env.frame_stack=2",
    "algo.convolutions=[[2,8,8]]",
    "checkpoint.replay=true",
)


class HeldShard(shard.Shard):
    """Saves into memory, and only once it is let go."""

    def __init__(self):
        self.let_go, self.files = threading.Event(), {}

    def _writer_into(self, folder):
        self.let_go.wait()
        return lambda name, state: self.files.setdefault(name, state) and 0


@pytest.mark.parametrize(("inserted", "saved"), [(4, range(12)), (6, [0, 1, 2, 3, *range(6, 12)])])
def test_a_shard_serves_while_it_saves_what_it_held_at_the_start(monkeypatch, inserted, saved):
    monkeypatch.setattr(shard, "PIECE_BYTES", 4 * 68)
    held = HeldShard()
    held.setup(shard.ShardSettings(scalar_task(), 12, 1.0, 0, 0, (), np.inf))
    held.add(numbered(range(12), np.arange(12) + 1.0))
    held.begin_save(None, 0)
    held.add(numbered(range(12, 12 + inserted)))
    held._replay.update_priorities(np.arange(12), np.full(12, 99.0))
    assert held.save_result() is None
    held.let_go.set()
    assert wait_until(held.save_result).exact == (len(saved) == 12)
    pieces = [shard.read_piece(state).rows for name, state in held.files.items() if name.startswith("piece")]
    assert [row for piece in pieces for row in zip(piece.reward, piece.priority, strict=True)] == [
        (number, number + 1) for number in saved
    ]


def test_compression_changes_no_bit_of_a_run_even_when_it_is_switched_on_resumes(tmp_path):
    assert train(tmp_path / "plain", *SCREEN, "replay.compress=false", "run.steps=800") == 0
    for steps, compress in ((200, False), (400, True), (600, True), (800, False)):
        assert (
            train(tmp_path / "mixed", *SCREEN, RESUME, f"replay.compress={compress}", f"run.steps={steps}")
            == 0
        )
    plain, mixed = (checkpoint(tmp_path / name).read("policy")["arrays"] for name in ("plain", "mixed"))
    np.testing.assert_equal(plain, mixed)


def test_frames_that_do_not_compress_shorten_replay_with_one_warning(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "REPLAY_SHARE", 0)
    assert train(tmp_path, *SCREEN, "replay.capacity=1000", "run.steps=800", "checkpoint.seconds=1e-6") == 0
    assert events(tmp_path).count("these frames hardly compress") == 1
    assert 100 < rows(tmp_path)[-1]["replay/size"] < 300


def test_a_failing_run_saves_what_it_learned_and_says_why(tmp_path):
    env = f"env.id={FAULTY}:Raising-v0", "checkpoint.replay=true"
    with pytest.raises(ZeroDivisionError):
        train(tmp_path, *env, "env.kwargs.after=45")
    result = summary(tmp_path)
    assert result["status"] == "failed"
    assert result["error"].startswith("ZeroDivisionError: the simulator is on fire\n")
    assert "faulty_envs.py" in result["error"]
    assert checkpoint(tmp_path).manifest["progress"]["updates"] == result["updates"] > 0
    assert train(tmp_path, *env, "env.kwargs.after=1000", RESUME) == 0
    assert "Loaded 160 transitions" in events(tmp_path)
    assert summary(tmp_path)["error"] is None


def test_the_final_save_comes_before_the_final_evaluation(tmp_path):
    env = f"env.id={FAULTY}:Raising-v0", "env.kwargs.after=1000", "eval.every=1000"
    with pytest.raises(ZeroDivisionError):
        train(tmp_path, *env, "env.eval_kwargs.after=0")
    assert checkpoint(tmp_path).manifest["progress"]["env_steps"] == 208
    assert train(tmp_path, *env, RESUME) == 0
    assert checkpoint(tmp_path).manifest["progress"]["eval_return"] >= 0
    assert summary(tmp_path)["eval_return"] >= 0


@pytest.mark.parametrize("kilobytes", [4, 24, 64])
def test_a_full_disk_gets_a_message_and_no_traceback(tmp_path, kilobytes):
    host = Host(tmp_path / "home", {})
    try:
        host.run("mount", "-t", "tmpfs", "-o", f"size={kilobytes}k", "none", host.home)
        settings = (
            *TINY,
            "runtime=inline",
            "algo.hidden=[64]",
            "wandb.mode=disabled",
            f"run.dir={host.home}/run",
        )
        command = host.start("paceline", "train", *settings)
        output = command.communicate()[0]
    finally:
        host.power_off()
    assert command.returncode == 1, output
    assert "No space left on device" in output.splitlines()[-1]
    assert "Traceback" not in output


def test_a_folder_that_is_too_small_for_replay_still_gets_the_weights(tmp_path):
    """Replay fits at first and leaves no room for the second checkpoint; later it does not fit at all."""
    program = """if True:
        import sys
        from pathlib import Path
        from unittest import mock
        from tests.support.commands import checkpoint, summary, train
        from tests.platform.training.test_saving import RESUME, SCREEN
        folder = Path(sys.argv[1], "run")
        # On a slow machine, a smaller save on the way would leave no room for the last one.
        with mock.patch("paceline.platform.training.replay_keeper.ReplayKeeper.begin_save_if_due"):
            assert train(folder, *SCREEN, "replay.capacity=2000", "run.steps=400") == 0
        with open(folder.parent / "other", "wb", buffering=0) as other:
            other.write(bytes(2_000_000))
        assert train(folder, *SCREEN, "replay.capacity=2000", RESUME, "run.steps=800") == 0
        assert any("has made way for the weights" in text for text in summary(folder)["warnings"])
        assert checkpoint(folder).manifest["progress"]["env_steps"] == summary(folder)["env_steps"] == 800
        assert train(folder, *SCREEN, "replay.capacity=2000", RESUME, "run.steps=2400") == 0
        assert checkpoint(folder).manifest["progress"]["env_steps"] == 2400
        assert any(text.startswith("Cannot save replay") for text in summary(folder)["warnings"])
    """
    host = Host(tmp_path / "home", {"WANDB_MODE": "disabled"})
    try:
        host.run("mount", "-t", "tmpfs", "-o", "size=1500k", "none", host.home)
        host.run("python", "-c", program, host.home)
    finally:
        host.power_off()
