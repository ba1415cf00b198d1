"""Follows a race of robots in a simulator process, so that ghosts can replay it."""

from array import array
from typing import NamedTuple

from paceline.envs.torcs.engine.backend import CONTROL_PERIOD, EpisodeStart
from paceline.envs.torcs.engine.install import TorcsInstall
from paceline.envs.torcs.engine.simulator import Entries, Simulator
from paceline.envs.torcs.engine.track import GridPlace
from paceline.envs.torcs.engine.traffic import road_speeds

ROBOTS, LAPS = 5, 3
ROW_SECONDS = 0.1
_LONGEST_SECONDS = 520  # This is a little over one lap of the longest track.


class Trace(NamedTuple):
    """One robot's race, with a row for every `ROW_SECONDS` from the start signal."""

    progress: "array[float]"
    left: "array[float]"
    along: "array[float]"
    across: "array[float]"


class RecordedRace(NamedTuple):
    """The robots' traces, the lap's length, and the place on the grid that is left for one more car."""

    traces: list[Trace]
    length: float
    last_place: GridPlace


class RaceRecorder(Simulator):
    """A race that only robots take part in."""

    def __init__(self, install: TorcsInstall, car: str) -> None:
        super().__init__(install, Entries(car, cars=0, opponents=install.opponents(ROBOTS, car), laps=LAPS))

    def record(self, start: EpisodeStart) -> RecordedRace:
        self.reset(start)
        track, traces = self.track, [Trace(*(array("f") for _ in Trace._fields)) for _ in self.field]
        while max(car.state.laps for car in self.field) < LAPS and self.situation.time < _LONGEST_SECONDS:
            for car, trace in zip(self.field, traces, strict=True):
                row = car.progress, car.state.track_pos * track.half_width, *road_speeds(car.state)
                for column, value in zip(trace, row, strict=True):
                    column.append(value)
            for _ in range(round(ROW_SECONDS / CONTROL_PERIOD)):
                self.advance()
        return RecordedRace(traces, track.length, track.grid_places(ROBOTS + 1)[-1])
