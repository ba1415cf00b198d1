"""Classes that the tests host in a worker, where they can ask TORCS itself. Standard library only."""

import math
import random
from ctypes import POINTER, c_float, c_int, c_void_p

from paceline.envs.torcs.engine.backend import RANGE_ANGLES
from paceline.envs.torcs.engine.geometry import Fan
from paceline.envs.torcs.engine.layout import TrackPosition
from paceline.envs.torcs.engine.libraries import Native, bind
from paceline.envs.torcs.engine.track import Course


class RangeProbe:
    def __init__(self, install):
        self.native = Native(install)
        tools, place = self.native.tools, POINTER(TrackPosition)
        symbol = "_Z19RtTrackGlobal2LocalP8trackSegffP10tTrkLocPosi"
        self.locate = bind(tools, symbol, None, c_void_p, c_float, c_float, place, c_int)
        self.tangent = bind(tools, "_Z19RtTrackSideTgAngleLP10tTrkLocPos", c_float, place)

    def compare(self, track, poses, seed=0):
        """(ours, TORCS's) for every ray of random poses, half of them facing any way at all."""
        course, draw = Course(self.native, track), random.Random(seed).uniform
        pairs = []
        for pose in range(poses):
            position = course.position(draw(0, course.length), draw(-0.95, 0.95))
            x, y = self.native.to_world(position)
            yaw = self.tangent(position) + draw(-1, 1) * (math.pi if pose % 2 else 0.2)
            angles = range(-90, 91, 10) if pose % 3 == 2 else RANGE_ANGLES
            ours = course.geometry.ranges(x, y, yaw, course.locate(position)[0], Fan(angles))
            theirs = [self.walk(course, position, x, y, yaw - math.radians(angle)) for angle in angles]
            pairs += zip(ours, theirs, strict=True)
        return pairs

    def walk(self, course, start, x, y, direction):
        """Steps along a ray, never past the nearest edge, until TORCS says that it has left the road."""
        position, distance = TrackPosition(segment=start.segment), 0.0
        while distance < 200:
            point = x + distance * math.cos(direction), y + distance * math.sin(direction)
            self.locate(position.segment, *point, position, 0)
            room = course.half_width - abs(position.to_middle)
            if room < 0:
                return distance
            distance += max(room, 0.02)
        return 200.0

    def close(self):
        pass
