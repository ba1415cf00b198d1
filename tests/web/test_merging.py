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


def test_the_oldest_base_weights_are_forgotten_when_memory_runs_out(target, monkeypatch):
    monkeypatch.setattr(merging, "KEPT_BYTES", 2 * 16)
    target.download()
    upload(target, 10.0, worker="b", version=5)
    target.download()
    assert upload(target, 12.0, worker="a") == 11
