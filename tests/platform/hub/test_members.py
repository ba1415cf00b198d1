"""When a hub takes a worker for gone."""

import json
import time

from paceline.platform.hub.members import Members
from paceline.platform.hub.wire import SyncHeader


def test_a_worker_is_silent_once_it_is_late_by_its_own_rhythm(tmp_path, monkeypatch):
    clock = [0]
    monkeypatch.setattr(time, "time", lambda: clock[0])
    members = Members(tmp_path)
    for clock[0], name in [(0, "slow"), (99, "quick"), (100, "quick"), (100, "slow")]:
        members.heard(SyncHeader(worker=name), "10.0.0.1")
    for clock[0], expected in [(110, [None, None]), (120, ["silent", None]), (501, ["silent", "silent"])]:
        assert [worker.absence for worker in members.status().workers] == expected


def test_workers_of_one_name_keep_their_own_rows_when_they_or_the_hub_restart(tmp_path):
    members, twins = Members(tmp_path), [SyncHeader(worker="twin", identity=identity) for identity in "ab"]
    assert [members.heard(twin, "x") for twin in twins] == ["twin joined from x.", "twin (2) joined from x."]
    members.left(twins[0], "x")
    assert members.any_expected()
    rows = [worker._asdict() for worker in members.status().workers]
    (tmp_path / "status.json").write_text(json.dumps({"workers": rows}))
    members = Members(tmp_path)
    assert (members.present(), members.any_expected()) == ([], True)
    assert members.heard(twins[1].model_copy(update={"restarts": 1}), "y") == "twin (2) restarted on y."
    assert [worker.absence for worker in members.status().workers] == ["stopped", None]
