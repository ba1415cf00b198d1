"""With `mirror`, every next bend is shown as a left one."""

import math
from dataclasses import replace

import numpy as np
import pytest

from paceline.envs.torcs.engine import traffic
from paceline.envs.torcs.engine.backend import RANGE_ANGLES, Telemetry
from paceline.envs.torcs.engine.edges import RoadEdges
from paceline.envs.torcs.engine.geometry import RangeFinders
from paceline.envs.torcs.engine.line import RacingLine
from paceline.envs.torcs.engine.road import Ground, RoadProfile
from paceline.envs.torcs.engine.sensors import SENSORS
from paceline.envs.torcs.episode.mirror import reflection
from tests.envs.torcs.drivers import follow_road, play
from tests.envs.torcs.roads import square


def readings(side):
    """Returns the sensors of a car in traffic before a bend, in a world that `side=-1` reflects."""

    def car(metre, left, angle, speed):
        along = Telemetry(x=metre, from_start=metre, speed_x=speed)
        return replace(along, y=side * left, track_pos=side * left / 6, angle=side * angle, speed_y=side)

    def ground(metre):
        return Ground(math.sin(metre / 30), side * metre / 1e4, 1.2)

    road, own, yaw = square(side), car(170, 2, 0.1, 30), side * -0.1
    others = [car(176, -1, 0.05, 22), car(190, 3.5, -0.1, 25), car(165, 4, 0, 33)]
    line, scene = RacingLine(road, ground), (own, others, road.length)
    return {
        "track": road.ranges(own.x, own.y, yaw, 170, RangeFinders(RANGE_ANGLES)),
        "curvature": road.curvature_ahead(170),
        "road": RoadProfile(road, ground).read(170, 30),
        "line": line.read(own),
        "edges": RoadEdges(road).read(own, yaw),
        "opponents": traffic.sector_distances(own, yaw, others),
        "rivals": traffic.nearest_rivals(*scene),
        "lanes": traffic.lanes(*scene),
        "openings": traffic.openings(*scene, line.sweep),
    }


def test_a_reflection_is_what_the_sensors_read_in_a_reflected_world():
    real, reflected = readings(1), readings(-1)
    values = np.concatenate(list(real.values()))
    found = [sign * values[index] for index, sign in reflection(tuple(real))]
    assert found == pytest.approx(np.concatenate(list(reflected.values())), abs=1e-4)


def test_every_sensor_has_a_reflection_that_undoes_itself():
    mirror = reflection(tuple(SENSORS))
    assert len(mirror) == sum(sensor.size for sensor in SENSORS.values())
    assert [mirror[index] for index, _ in mirror] == [(own, sign) for own, (_, sign) in enumerate(mirror)]


@pytest.mark.parametrize("turn", [1, -1])
def test_the_next_bend_is_known_from_the_start_of_a_straight(turn):
    assert {square(turn).turns_right_next(metre) for metre in range(0, 980, 7)} == {turn < 0}


def test_a_driver_with_no_side_drives_the_same_and_sees_mostly_left_bends(make):
    sensors = ["angle", "trackPos", "speedX", "speedY", "speedZ", "rpm", "lastSteer", "track", "curvature"]
    sensors += ["yawRate", "wheelSpinVel"]
    plain, mirrored = (
        play(make(track="g-track-2", sensors=sensors, mirror=mirror), follow_road, steps=600)
        for mirror in (False, True)
    )
    assert [step[4]["position"] for step in mirrored] == [step[4]["position"] for step in plain]
    plain, mirrored = (np.array([step[0] for step in steps]) for steps in (plain, mirrored))
    bend, yaw_rate, right_wheel, left_wheel = 28, 35, 36, 37
    assert (plain[:, bend] < 0).sum() > 10 * (mirrored[:, bend] < 0).sum()
    turning = mirrored[abs(mirrored[:, yaw_rate]) > 0.2]
    assert np.mean((turning[:, right_wheel] > turning[:, left_wheel]) == (turning[:, yaw_rate] > 0)) > 0.9
