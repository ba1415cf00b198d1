import pytest

from paceline.core.errors import UsageError
from paceline.envs.torcs.robots import best_robot


def test_the_record_on_g_track_1(install):
    name, lap_times = best_robot("g-track-1", "car1-trb1")
    assert name == "inferno 3"
    assert lap_times == pytest.approx((44.49, 40.98, 40.96), abs=0.05)


def test_an_oval(install):
    assert min(best_robot("michigan").lap_times) == pytest.approx(36.34, abs=0.05)


def test_a_car_that_no_robot_drives_has_no_record(install):
    assert best_robot("g-track-1", "buggy") is None


def test_an_unknown_track_is_refused(install):
    with pytest.raises(UsageError, match="g-track-1"):
        best_robot("monza")
