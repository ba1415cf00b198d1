"""Follows a race of robots in the simulator process, which can import only the standard library."""

import math

from paceline.envs.torcs.engine.backend import EpisodeStart
from paceline.envs.torcs.engine.install import TorcsInstall
from paceline.envs.torcs.engine.simulator import Entries, Simulator

CAR, ROBOTS, LAPS, LONGEST_SECONDS = "car1-trb1", 5, 3, 900
Sample = tuple[float, float, float, float, float]


class RaceRecorder:
    def __init__(self, install: TorcsInstall) -> None:
        entries = Entries(CAR, cars=0, opponents=install.opponents(ROBOTS, CAR), laps=LAPS)
        self._simulator = Simulator(install, entries)

    def record(self, start: EpisodeStart) -> tuple[float, float, list[list[Sample]]]:
        """Returns the road's length and half width, and each car's samples.

        A sample is the progress, time, metres to the left, and speeds along and across the road.
        """
        simulator = self._simulator
        simulator.reset(start)
        track, field = simulator.track, simulator.field
        samples: list[list[Sample]] = [[] for _ in field]
        while min(car.state.laps for car in field) < LAPS and simulator.situation.time < LONGEST_SECONDS:
            simulator.advance()
            for car, own in zip(field, samples, strict=True):
                state, now = car.state, simulator.situation.time
                if not own or car.progress > own[-1][0] + 1:
                    cos, sin = math.cos(state.angle), math.sin(state.angle)
                    along = state.speed_x * cos + state.speed_y * sin
                    across = state.speed_y * cos - state.speed_x * sin
                    left = state.track_pos * track.half_width
                    own.append((car.progress, now, left, along, across))
        return track.length, track.half_width, samples

    def close(self) -> None:
        self._simulator.close()
