import errno
import os

import pytest

from paceline.platform.storage.atomic import write_atomically


def test_a_failed_write_keeps_the_earlier_file_and_leaves_nothing_else(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "summary.json"
    write_atomically(path, "earlier")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        write_atomically(path, b"later")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"summary.json": "earlier"}
