"""Follows a race of robots in a simulator process, so that ghosts can replay it."""

from paceline.envs.torcs.engine.backend import EpisodeStart
from paceline.envs.torcs.engine.install import TorcsInstall
from paceline.envs.torcs.engine.simulator import Entries, Simulator
from paceline.envs.torcs.engine.traffic import road_speeds

ROBOTS, LAPS, LONGEST_SECONDS = 5, 3, 900


class RaceRecorder(Simulator):
    """A race that only robots take part in."""

    def __init__(self, install: TorcsInstall, car: str) -> None:
        super().__init__(install, Entries(car, cars=0, opponents=install.opponents(ROBOTS, car), laps=LAPS))

    def record(self, start: EpisodeStart) -> tuple[float, float, list[list[tuple[float, ...]]]]:
        """Returns the road's length and half width, and each car's samples.

        A sample is the progress, time, metres to the left, and speeds along and across the road.
        """
        self.reset(start)
        samples: list[list[tuple[float, ...]]] = [[] for _ in self.field]
        while min(car.state.laps for car in self.field) < LAPS and self.situation.time < LONGEST_SECONDS:
            self.advance()
            for car, own in zip(self.field, samples, strict=True):
                if not own or car.progress > own[-1][0] + 1:
                    left = car.state.track_pos * self.track.half_width
                    own.append((car.progress, self.situation.time, left, *road_speeds(car.state)))
        return self.track.length, self.track.half_width, samples
