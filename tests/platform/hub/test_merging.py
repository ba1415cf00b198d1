"""Tests the merges on numbers that can be followed by hand."""

import numpy as np
import pytest

from paceline.platform.hub import merging
from paceline.platform.hub.merging import Adding, Averaging
from paceline.platform.hub.scales import Scales
from paceline.platform.hub.target import TargetWeights
from paceline.platform.hub.wire import Lineage, SyncHeader, unpack


def restarted_at(version, merge="add"):
    rule = Adding(0.5, Scales(), {"weight"}) if merge == "add" else Averaging(0.5, Scales())
    return TargetWeights({"weight": np.array(10.0), "mean": np.array(10.0)}, rule, version=version)


@pytest.fixture
def target():
    return restarted_at(0)


def upload(target, value, **header):
    target.merge({"weight": np.array(value), "mean": np.array(value)}, SyncHeader(**header))
    return target.arrays["weight"]


def test_changes_add_up_damped_by_the_root_of_their_staleness_and_statistics_are_averaged(target):
    for _ in "abcd":
        target.download(0)
    results = [upload(target, 12.0, worker=name) for name in "abcd"]
    np.testing.assert_allclose(results, 10 + 2 * np.cumsum([1, 2**-0.5, 3**-0.5, 0.5]))
    assert target.arrays["mean"] == 12 - 2 / 16


def test_a_lone_worker_trains_as_if_there_were_no_hub(target):
    for version, value in enumerate([11.0, 7.0, 30.0]):
        target.download(0)
        assert upload(target, value, worker="a", version=version) == value


def test_a_change_counts_once_when_the_download_after_it_failed(target):
    target.download(0)
    assert upload(target, 12.0, worker="a") == 12
    assert upload(target, 13.0, worker="a") == pytest.approx(12 + 2**-0.5)


@pytest.mark.parametrize("header", [{}, {"worker": "a", "version": 7}])
def test_an_upload_with_unknown_base_weights_is_averaged(target, header):
    target.download(0)
    assert upload(target, 12.0, **header) == 11


@pytest.mark.parametrize("downloaded", [5, 6, 7], ids=["saved", "one merge lost", "two merges lost"])
def test_a_lone_worker_keeps_what_it_learned_while_the_hub_was_down(downloaded):
    target = restarted_at(5)
    assert upload(target, 30.0, worker="a", version=downloaded) == 30
    target.download(0)
    assert upload(target, 31.0, worker="a", version=6) == 31


def test_the_changes_of_two_workers_through_an_outage_add_up_and_count_once():
    target = restarted_at(5)
    assert upload(target, 12.0, worker="a", version=2) == 10 + 2 / 2
    assert upload(target, 14.0, worker="b", version=7) == 11 + 4
    target.download(0)  # This version 7 is not the one that was lost.
    assert upload(target, 16.0, worker="b", version=7) == 16
    assert upload(target, 20.0, worker="a", version=4) == 18


def test_the_oldest_base_weights_are_forgotten_when_memory_runs_out(target, monkeypatch):
    monkeypatch.setattr(merging, "KEPT_BYTES", 2 * 16)
    target.download(0)
    target.download(0)
    upload(target, 10.0, worker="b")
    target.download(0)
    assert upload(target, 12.0, worker="a") == 11


def trained(target, value, download, rounds, updates, worker="a"):
    since = Lineage(rounds=rounds, updates=updates)
    return upload(target, value, worker=worker, version=download.version, base=download.base, since=since)


def downloaded(target):
    return unpack(target.download(0))[1]


@pytest.mark.parametrize("merge", ["average", "add"])
def test_after_a_long_outage_the_weights_that_trained_most_are_kept_whole(merge):
    start = downloaded(restarted_at(5, merge))
    target = restarted_at(5, merge)
    assert trained(target, 20.0, start, rounds=600, updates=1000, worker="slow") == 20
    assert trained(target, -30.0, start, rounds=600, updates=9000, worker="quick") == -30
    assert trained(target, 40.0, start, rounds=600, updates=8000, worker="middling") == -30


def test_a_worker_that_slept_hardly_pulls_the_target_back():
    target = restarted_at(0, "average")
    before_sleep = downloaded(target)
    for _ in range(500):
        trained(target, 110.0, downloaded(target), rounds=1, updates=10)
    assert trained(target, 10.0, before_sleep, rounds=1, updates=10, worker="laptop") == pytest.approx(109.5)


def test_a_hub_that_came_back_from_an_old_copy_takes_a_workers_weights_whole():
    target, lost = restarted_at(5, "average"), SyncHeader(version=99, base=Lineage(rounds=94, updates=940))
    assert trained(target, 30.0, lost, rounds=1, updates=10) == 30


def test_a_worker_that_is_still_warming_up_does_not_undo_the_others_work():
    target = restarted_at(0, "average")
    start = downloaded(target)
    assert trained(target, 20.0, start, rounds=1, updates=10) == 15
    assert trained(target, 10.0, start, rounds=0, updates=0, worker="new") == 15
