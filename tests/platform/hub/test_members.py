"""When a hub takes a worker for gone."""

import time

from paceline.platform.hub.members import Members
from paceline.web.wire import SyncHeader


def test_a_worker_is_silent_once_it_is_late_by_its_own_rhythm(tmp_path, monkeypatch):
    members, clock = Members(tmp_path), [0]
    monkeypatch.setattr(time, "time", lambda: clock[0])
    for clock[0], name in [(0, "slow"), (99, "quick"), (100, "quick"), (100, "slow")]:
        members.uploaded(SyncHeader(worker=name), "10.0.0.1")
    for clock[0], expected in [(110, [None, None]), (120, ["silent", None]), (501, ["silent", "silent"])]:
        assert [worker.absence for worker in members.status().workers] == expected
