"""Classes that run in a simulator process to ask TORCS itself, so they use only the standard library."""

import math
import random
from ctypes import POINTER, c_float, c_int, c_void_p
from itertools import pairwise

from paceline.envs.torcs.engine.backend import RANGE_ANGLES, EpisodeStart
from paceline.envs.torcs.engine.geometry import RangeFinders
from paceline.envs.torcs.engine.layout import TrackPosition
from paceline.envs.torcs.engine.libraries import TorcsLibraries, bind
from paceline.envs.torcs.engine.simulator import Entries, Simulator
from paceline.envs.torcs.engine.track import LoadedTrack


class RangeProbe:
    """Checks the range finders against TORCS's own track geometry."""

    def __init__(self, install):
        self.torcs = TorcsLibraries(install)
        tools, place = self.torcs.tools, POINTER(TrackPosition)
        symbol = "_Z19RtTrackGlobal2LocalP8trackSegffP10tTrkLocPosi"
        self.locate = bind(tools, symbol, None, c_void_p, c_float, c_float, place, c_int)
        self.tangent = bind(tools, "_Z19RtTrackSideTgAngleLP10tTrkLocPos", c_float, place)

    def compare(self, name, poses, seed=0):
        """Returns our range and TORCS's for every ray of random poses, half of which face any direction."""
        track, draw = LoadedTrack(self.torcs, name), random.Random(seed).uniform
        pairs = []
        for pose in range(poses):
            position = track.position(draw(0, track.length), draw(-0.95, 0.95))
            x, y = self.torcs.to_world(position)
            yaw = self.tangent(position) + draw(-1, 1) * (math.pi if pose % 2 else 0.2)
            angles = range(-90, 91, 10) if pose % 3 == 2 else RANGE_ANGLES
            ours = track.geometry.ranges(x, y, yaw, track.locate(position)[0], RangeFinders(angles))
            theirs = [self.walk(track, position, x, y, yaw - math.radians(angle)) for angle in angles]
            pairs += zip(ours, theirs, strict=True)
        return pairs

    def walk(self, track, start, x, y, direction):
        """Steps along a ray, never past the nearest edge, until TORCS says that it has left the road."""
        position, distance = TrackPosition(segment=start.segment), 0.0
        while distance < 200:
            point = x + distance * math.cos(direction), y + distance * math.sin(direction)
            self.locate(position.segment, *point, position, 0)
            room = track.half_width - abs(position.to_middle)
            if room < 0:
                return distance
            distance += max(room, 0.02)
        return 200.0


class RobotRace:
    """Races robots alone in the simulator."""

    def __init__(self, install, robots):
        self._simulator = Simulator(install, Entries("car1-trb1", cars=0, opponents=robots, laps=3))

    def run(self, track):
        """Returns the seconds between the leader's crossings of the line."""
        simulator, clock = self._simulator, [0.0]
        simulator.reset(EpisodeStart(track))
        while len(clock) <= 3:
            simulator.advance()
            leader = next(car.state for car in simulator.field if car.state.place == 1)
            if leader.laps == len(clock):
                clock.append(simulator.situation.time - leader.lap_time)
        return [after - before for before, after in pairwise(clock)]
