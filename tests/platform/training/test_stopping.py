"""What a signal, a kill or a slow step costs an inline run."""

import fcntl
import os
import pty
import random
import signal
import subprocess
import sys
import termios
import time

import numpy as np
import pytest

import paceline
from paceline.platform.runtimes import inline
from paceline.platform.storage.checkpoints import Checkpoints
from paceline.platform.training import checkpointer, run
from paceline.platform.training.signals import StopRequest
from tests.support.commands import ENDLESS, ROOT, checkpoint, events, rows, spawn, summary, train, wait_until

KNOWN, RESUME = "tests.support.known_answers", "run.resume=true"


def start(folder, *overrides):
    return spawn("train", "runtime=inline", f"run.dir={folder}", *ENDLESS, *overrides)


def tensors(folder):
    return checkpoint(folder).read("state")["learner"]["tensors"]


def test_a_closed_terminal_saves_the_run_with_its_replay(tmp_path):
    screen, terminal = pty.openpty()
    process = subprocess.Popen(
        [sys.executable, "-m", "paceline", "train", "runtime=inline", f"run.dir={tmp_path}", *ENDLESS],
        cwd=ROOT,
        env={**os.environ, "TERM": "xterm"},
        start_new_session=True,
        preexec_fn=lambda: (signal.signal(signal.SIGHUP, signal.SIG_DFL), fcntl.ioctl(0, termios.TIOCSCTTY)),
        **dict.fromkeys(("stdin", "stdout", "stderr"), terminal),
    )
    os.close(terminal)
    wait_until(lambda: any(row["replay/size"] == 300 for row in rows(tmp_path)))
    os.close(screen)
    assert process.wait(60) == 128 + signal.SIGHUP
    stopped = summary(tmp_path)
    assert checkpoint(tmp_path).manifest["progress"]["updates"] == stopped["updates"] > 0
    assert train(tmp_path, RESUME, f"run.steps={stopped['env_steps']}") == 0
    assert "Loaded 300 transitions" in events(tmp_path)
    assert [summary(tmp_path)[f"lost_{what}"] for what in ("transitions", "updates", "seconds")] == [0, 0, 0]


def test_nohup_is_obeyed():
    earlier = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with StopRequest() as stop:
            signal.raise_signal(signal.SIGHUP)
    finally:
        signal.signal(signal.SIGHUP, earlier)
    assert stop.signal_number is None


def test_a_signal_does_not_wait_for_a_slow_step(tmp_path):
    env = "env.id=tests.support.mishaps:Stalls", "env.kwargs.after=50", f"env.kwargs.mark={tmp_path}/mark"
    process = start(folder := tmp_path / "run", *env)
    wait_until((tmp_path / "mark").exists)
    process.terminate()
    assert process.wait(40) == 128 + signal.SIGTERM
    assert checkpoint(folder).manifest["progress"]["updates"] == summary(folder)["updates"] > 0


def test_a_long_evaluation_shows_its_progress_and_gives_way_to_a_signal(tmp_path):
    slow = f"env.id={KNOWN}:Slow", "env.kwargs.seconds=0", "env.eval_kwargs={seconds:0.02,length:5000}"
    process = start(tmp_path, *slow, "eval.every=100", "eval.max_steps=5000")
    line = next(line for line in process.stdout if "evaluating" in line)
    assert "evaluating: 0 of 2 episodes" in line
    process.terminate()
    assert process.wait(40) == 128 + signal.SIGTERM
    assert checkpoint(tmp_path).manifest["progress"]["updates"] == summary(tmp_path)["updates"] > 0


def test_a_kill_at_a_random_moment_costs_seconds_and_the_resume_says_how_many(tmp_path):
    task = f"env.id={KNOWN}:Sign", "algo.gamma=0", "algo.lr=0.02"
    process = start(tmp_path, *task)
    wait_until(lambda: any(row["env_steps"] > 3000 for row in rows(tmp_path)) and checkpoint(tmp_path))
    time.sleep(random.Random(0).uniform(0, 3))
    wait_until(lambda: rows(tmp_path)[-1]["updates"] > checkpoint(tmp_path).manifest["progress"]["updates"])
    process.kill()
    process.communicate()
    logged, saved = rows(tmp_path)[-1], checkpoint(tmp_path).manifest["progress"]
    assert train(tmp_path, *task, RESUME, f"run.steps={saved['env_steps']}", "eval.every=1e6") == 0
    result = summary(tmp_path)
    assert result["eval_return"] == 10
    assert result["lost_updates"] <= max(0, logged["updates"] - saved["updates"])
    assert result["lost_seconds"] < 5
    assert "were not saved, and are lost" in events(tmp_path) or "was killed" in events(tmp_path)


def test_a_resume_counts_what_was_not_saved(tmp_path):
    assert train(tmp_path, "checkpoint.replay=false") == 0
    first = summary(tmp_path)
    assert train(tmp_path, RESUME, "run.steps=400", "checkpoint.replay=false") == 0
    second = summary(tmp_path)
    assert second["lost_transitions"] == rows(tmp_path)[0]["replay/size"] > 150
    Checkpoints(tmp_path, pytest.fail).states.remove(checkpoint(tmp_path).path)
    assert train(tmp_path, RESUME) == 0
    assert summary(tmp_path)["lost_updates"] == second["updates"] - first["updates"] > 0
    assert "At least 192 steps" in events(tmp_path)


def test_interim_checkpoints_do_not_push_out_those_that_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpointer, "INTERIM_SECONDS", 0)
    monkeypatch.setattr(checkpointer, "SAVING_SHARE", np.inf)
    assert train(tmp_path, "checkpoint.keep=2") == 0
    counts, save = [], Checkpoints.save

    def counting(self, *arguments):
        save(self, *arguments)
        counts.append(len(list(tmp_path.glob("checkpoints/state-*"))))

    monkeypatch.setattr(Checkpoints, "save", counting)
    assert train(tmp_path, "checkpoint.keep=2", RESUME, "run.steps=400") == 0
    assert (counts[:4], max(counts), counts[-1]) == ([2, 3, 3, 3], 3, 2)
    assert paceline.load(tmp_path, checkpoint=208)


@pytest.mark.parametrize(
    "overrides", [("algo=rainbow", "learner.group=4"), ("algo=a3c", "algo.batch_size=8")]
)
def test_slicing_slow_work_changes_no_bit(tmp_path, monkeypatch, overrides):
    settings = *overrides, "eval.every=64"
    assert train(tmp_path / "whole", *settings) == 0
    monkeypatch.setattr(inline, "SLICE_SECONDS", 1e-4)
    monkeypatch.setattr(inline, "GROUP_SECONDS", 0)
    assert train(tmp_path / "sliced", *settings) == 0
    np.testing.assert_equal(tensors(tmp_path / "whole"), tensors(tmp_path / "sliced"))
    whole, sliced = (
        [(row["updates"], row["eval/return"]) for row in rows(tmp_path / name) if "eval/return" in row]
        for name in ("whole", "sliced")
    )
    assert whole == sliced != []


@pytest.mark.parametrize("algo", ["rainbow", "ppo"])
def test_a_stop_in_the_middle_of_a_slow_chunk_loses_none_of_its_steps(tmp_path, monkeypatch, algo):
    assert train(tmp_path / "whole", f"algo={algo}") == 0
    calls, advance = iter(range(1000)), run.Run._work

    def stopping(self, steps_wanted):
        advance(self, steps_wanted)
        if next(calls) == 42:
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(inline, "SLICE_SECONDS", 1e-9)
    monkeypatch.setattr(run.Run, "_work", stopping)
    assert train(tmp_path / "parts", f"algo={algo}") == 128 + signal.SIGTERM
    actors = checkpoint(tmp_path / "parts").read("state")["inline"]["actors"].values()
    assert sum(len(actor["actor"]["rows"]) for actor in actors) == 43 % 8
    assert train(tmp_path / "parts", f"algo={algo}", RESUME) == 0
    np.testing.assert_equal(tensors(tmp_path / "whole"), tensors(tmp_path / "parts"))
