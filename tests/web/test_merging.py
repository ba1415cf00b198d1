"""Tests the `add` merge on numbers that can be followed by hand."""

import numpy as np
import pytest

from paceline.web import merging
from paceline.web.hub import TargetWeights
from paceline.web.merging import Adding
from paceline.web.wire import SyncHeader


@pytest.fixture
def target():
    return TargetWeights({"weight": np.array(10.0), "mean": np.array(10.0)}, Adding(0.5, {"weight"}))


def upload(target, value, **header):
    target.merge({"weight": np.array(value), "mean": np.array(value)}, SyncHeader(**header))
    return target.arrays["weight"]


def test_changes_add_up_damped_by_the_root_of_their_staleness_and_statistics_are_averaged(target):
    for _ in "abcd":
        target.download()
    results = [upload(target, 12.0, worker=name) for name in "abcd"]
    np.testing.assert_allclose(results, 10 + 2 * np.cumsum([1, 2**-0.5, 3**-0.5, 0.5]))
    assert target.arrays["mean"] == 12 - 2 / 16


def test_a_lone_worker_trains_as_if_there_were_no_hub(target):
    for version, value in enumerate([11.0, 7.0, 30.0]):
        target.download()
        assert upload(target, value, worker="a", version=version) == value


def test_a_change_counts_once_when_the_download_after_it_failed(target):
    target.download()
    assert upload(target, 12.0, worker="a") == 12
    assert upload(target, 13.0, worker="a") == pytest.approx(12 + 2**-0.5)


@pytest.mark.parametrize("header", [{}, {"worker": "a", "restarts": 1}, {"worker": "a", "version": 7}])
def test_an_upload_with_unknown_base_weights_is_averaged(target, header):
    target.download()
    assert upload(target, 12.0, **header) == 11


def restarted_at(version):
    return TargetWeights({"weight": np.array(10.0), "mean": np.array(10.0)}, Adding(0.5, {"weight"}), version)


@pytest.mark.parametrize("downloaded", [5, 6, 7], ids=["saved", "one merge lost", "two merges lost"])
def test_a_lone_worker_keeps_what_it_learned_while_the_hub_was_down(downloaded):
    target = restarted_at(5)
    assert upload(target, 30.0, worker="a", version=downloaded) == 30
    target.download()
    assert upload(target, 31.0, worker="a", version=6) == 31


def test_the_changes_of_two_workers_through_an_outage_add_up_and_count_once():
    target = restarted_at(5)
    assert upload(target, 12.0, worker="a", version=2) == 10 + 2 / 2
    assert upload(target, 14.0, worker="b", version=7) == 11 + 4
    target.download()  # This version 7 is not the one that was lost.
    assert upload(target, 16.0, worker="b", version=7) == 16
    assert upload(target, 20.0, worker="a", version=4) == 18


def test_the_oldest_base_weights_are_forgotten_when_memory_runs_out(target, monkeypatch):
    monkeypatch.setattr(merging, "KEPT_BYTES", 2 * 16)
    target.download()
    upload(target, 10.0, worker="b", restarts=1)
    target.download()
    assert upload(target, 12.0, worker="a") == 11
