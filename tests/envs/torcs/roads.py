"""Roads whose shape is known exactly."""

import math

from paceline.envs.torcs.engine.geometry import RoadPiece, TrackGeometry


def circle(length):
    return TrackGeometry([RoadPiece(0, 0, 0, length, math.tau / length)], 12)


def square(turn):
    """Returns four straights of 200 m, each followed by a right angle of 30 m radius."""
    pieces = []
    for length, curvature in [(200, 0), (15 * math.pi, turn / 30)] * 4:
        start = pieces[-1].pose(pieces[-1].length) if pieces else (0, 0, 0)
        pieces.append(RoadPiece(*start, length, curvature))
    return TrackGeometry(pieces, 12)
