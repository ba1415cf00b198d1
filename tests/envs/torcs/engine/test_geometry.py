import math

import numpy as np
import pytest

from paceline.envs.torcs.engine.geometry import RangeFinders, RoadPiece, TrackGeometry
from paceline.envs.torcs.process.handle import SimulatorProcess
from tests.envs.torcs.probes import RangeProbe

# The oval runs anticlockwise, with two 300 m straights and two half circles of radius 50 m.
OVAL = TrackGeometry(
    [
        RoadPiece(0, 0, 0, 300, 0),
        RoadPiece(300, 0, 0, 50 * math.pi, 1 / 50),
        RoadPiece(300, 100, math.pi, 300, 0),
        RoadPiece(0, 100, math.pi, 50 * math.pi, 1 / 50),
    ],
    width=10,
)


def test_ranges_on_a_straight_are_negative_to_the_left_and_end_at_200_m():
    ranges = OVAL.ranges(10, 2, 0, 10, RangeFinders([-90, -30, 0, 30, 90]))
    assert ranges == pytest.approx([3, 6, 200, 14, 7])


def test_ranges_reach_into_the_bends_ahead_and_behind():
    to_outer_edge = math.sqrt(55**2 - 50**2)
    assert OVAL.ranges(200, 0, 0, 200, RangeFinders([0])) == pytest.approx([100 + to_outer_edge])
    assert OVAL.ranges(20, 0, math.pi, 20, RangeFinders([0])) == pytest.approx([20 + to_outer_edge])


def test_curvature_ahead_sees_a_bend_coming_and_looks_past_the_finish_line():
    assert OVAL.curvature_ahead(250) == pytest.approx([0] * 4 + [1 / 50] * 5)
    assert OVAL.curvature_ahead(OVAL.length - 20) == pytest.approx([1 / 50] * 2 + [0] * 7)


def test_range_finders_agree_with_torcs_on_every_track(install, closing, probes_importable):
    probe = closing(SimulatorProcess(install, RangeProbe, install))
    for track in install.tracks():
        ours, theirs = np.array(probe.call(RangeProbe.compare, track, 18)).T
        assert theirs.max() > 30
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=0.2, err_msg=track)
