"""A recording keeps its finished episodes, however it ends."""

import errno
import shutil
import signal
from pathlib import Path

import minari
import numpy as np
import pytest

from paceline.platform.cli import main
from paceline.platform.datasets import writing
from tests.support.known_data import HERE

KNOWN = "tests.support.known_answers"


def record(out, *overrides, episodes=50):
    return main(["record", f"{KNOWN}:read_sign", *overrides, "--out", str(out), "--episodes", str(episodes)])


def returns(folder):
    dataset = minari.MinariDataset(folder / "data")
    episodes = list(dataset.iterate_episodes())
    assert dataset.total_steps == sum(len(episode.rewards) for episode in episodes)
    return [episode.rewards.sum() for episode in episodes]


def names(folder):
    return sorted(path.name for path in folder.rglob("*"))


def test_a_crash_keeps_the_episodes_before_it(tmp_path, capsys):
    assert record(tmp_path / "out", f"env.id={KNOWN}:CrashesLate") == 1
    printed = capsys.readouterr()
    assert "Wrote 39 of 50 episodes" in printed.out and "licence server went away" in printed.err
    assert returns(tmp_path / "out") == [10] * 39
    assert names(tmp_path) == ["data", "main_data.hdf5", "metadata.json", "out"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda n: n.name)
def test_a_signal_ends_a_hanging_episode_and_keeps_the_others(tmp_path, number):
    earlier = signal.signal(number, lambda *_: pytest.fail("the recording did not catch the signal"))
    try:
        assert record(tmp_path, f"env.id={HERE}:Signalled", f"env.kwargs.name={number.name}") == 128 + number
    finally:
        signal.signal(number, earlier)
    assert returns(tmp_path) == [10] * 3 and names(tmp_path) == ["data", "main_data.hdf5", "metadata.json"]


def test_a_kill_at_any_moment_leaves_a_dataset_of_the_finished_episodes(tmp_path, monkeypatch):
    """Only renames change what a reader sees, so copies from around each are all that a kill can leave."""
    out, copies, rename = tmp_path / "out", [], Path.replace

    def copying(path, target):
        for action in (lambda: None, lambda: rename(path, target)):
            action()
            copies.append(shutil.copytree(out, tmp_path / str(len(copies))))

    monkeypatch.setattr(writing, "FIRST_LINKS", 2)
    monkeypatch.setattr(Path, "replace", copying)
    assert record(out, f"env.id={KNOWN}:Sign", episodes=5) == 0
    kept = [returns(copy) for copy in copies[5:]]  # The third rename completes the first episode.
    assert np.unique(np.concatenate(kept)) == [10] and not list(tmp_path.rglob(".*"))
    counts = [len(episodes) for episodes in kept]
    assert counts == sorted(counts) and set(counts) == {1, 2, 3, 4, 5}


def test_a_disk_too_full_to_merge_the_episodes_keeps_them_apart(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(writing.os, "fsync", full)
    assert record(tmp_path, f"env.id={KNOWN}:Sign", episodes=3) == 0
    assert returns(tmp_path) == [10] * 3 and "draft" not in names(tmp_path) and "2.hdf5" in names(tmp_path)


def test_a_folder_that_cannot_be_made_is_refused_before_anything_is_played(tmp_path, capsys):
    (tmp_path / "file").touch()
    assert record(tmp_path / "file/out", "env.id=no_such_module:Plant") == 2
    assert "Cannot write --out" in capsys.readouterr().err
