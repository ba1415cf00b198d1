import fcntl

import pytest

from paceline.platform.storage.folder import FolderBusy, open_for_writing
from paceline.web.folders import read_status


def test_a_run_and_a_plain_flock_as_in_the_first_release_exclude_each_other(tmp_path):
    with (tmp_path / ".lock").open("a") as file:
        with open_for_writing(str(tmp_path), resume=True), pytest.raises(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        with pytest.raises(FolderBusy), open_for_writing(str(tmp_path), resume=True):
            pass


def test_the_dashboard_tells_a_live_run_from_a_dead_one_also_after_a_second_run_was_refused(tmp_path):
    (tmp_path / ".lock").write_text("another machine, " * 10)
    with open_for_writing(str(tmp_path), resume=True):
        with pytest.raises(FolderBusy), open_for_writing(str(tmp_path), resume=True):
            pass
        assert read_status(tmp_path)["status"] == "starting"
    assert read_status(tmp_path)["status"] == "dead"
