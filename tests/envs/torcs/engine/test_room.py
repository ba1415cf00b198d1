"""The `edges` and `openings` sensors, in scenes whose answers are known."""

import math

import pytest

from paceline.envs.torcs.engine.backend import Telemetry
from paceline.envs.torcs.engine.edges import EDGE_SECONDS, RoadEdges
from paceline.envs.torcs.engine.traffic import OPENINGS_SIZE, openings
from tests.envs.torcs.roads import circle, square


def accelerations(edges, car, yaw):
    return [25 * math.atanh(value / 2) for value in edges.read(car, yaw)]


def test_a_car_on_the_outer_edge_of_a_circle_must_turn_as_that_edge_does():
    found = accelerations(RoadEdges(circle(100 * math.tau)), Telemetry(y=-6, speed_x=30), yaw=0)
    assert found[4:] == pytest.approx([30**2 / 106] * 4)
    assert min(found[:4]) > 30**2 / 106


def test_the_edges_are_measured_from_where_a_sliding_car_is_going():
    sliding = Telemetry(speed_x=40, speed_y=4)
    found = accelerations(RoadEdges(square(1)), sliding, yaw=-math.atan(0.1))
    to_the_left = [40**2 * 2 * 6 / ((40 * seconds) ** 2 + 6**2) for seconds in EDGE_SECONDS]
    assert found == pytest.approx(to_the_left + [-value for value in to_the_left])


def openings_beside(*others, sweep=0.0):
    return openings(Telemetry(from_start=995, speed_x=30), others, 1000, lambda *_: sweep)


def test_openings_show_on_which_side_there_is_room_to_pass():
    values = openings_beside(Telemetry(from_start=0, track_pos=0.5, speed_x=25))
    weight = 2 * (1 - 5 / 80)
    unweighted = math.tanh(1), 1 / math.e, math.tanh(3) / math.e, math.tanh(0.75), math.tanh(-0.25), 0.9919
    assert values == pytest.approx([weight * value for value in unweighted] + [0] * 6, abs=1e-3)


def test_openings_close_on_the_side_that_the_racing_line_sweeps_to():
    *_, left, right = openings_beside(Telemetry(from_start=0, speed_x=25), sweep=6)[:6]
    assert left < 0 < right


def test_openings_leave_out_a_car_that_is_passed_or_far_ahead():
    assert openings_beside(Telemetry(from_start=984), Telemetry(from_start=76)) == [0] * OPENINGS_SIZE
