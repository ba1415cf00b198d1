"""Cars so far apart on one track that each drives alone. This module runs in the simulator process.

One process for all the cars keeps TORCS in the processor's cache, which a process for each does not.
"""

from collections.abc import Sequence
from ctypes import pointer

from paceline.envs.torcs.engine.backend import EpisodeStart
from paceline.envs.torcs.engine.install import TorcsInstall
from paceline.envs.torcs.engine.layout import RaceInfo
from paceline.envs.torcs.engine.simulator import Entries, Simulator
from paceline.envs.torcs.engine.track import Grid, GridPlace
from paceline.envs.torcs.episode.settings import TorcsSettings
from paceline.envs.torcs.episode.stint import StepReport, Stint

SAFE_GRIP, TOP_SPEED = 8.0, 45.0


class ScatteredCars(Simulator):
    """Reports each car's step with its metres from the start line."""

    _crowded = False

    def __init__(self, settings: TorcsSettings, install: TorcsInstall, cars: int) -> None:
        super().__init__(install, Entries(settings.car, settings.fuel, cars))
        self._settings = settings

    def start(self, start: EpisodeStart) -> list[tuple[StepReport, float]]:
        self.reset(start)
        self._stints = [Stint(self._settings, car, 1) for car in self.cars]
        return self._reports()

    def step(self, actions: Sequence[Sequence[float]]) -> list[tuple[StepReport, float]]:
        for stint, action in zip(self._stints, actions, strict=True):
            stint.hold(action)
        racing = self._stints
        for _ in range(self._settings.action_repeat):
            for stint in racing:
                stint.command()
            self.advance()
            racing = [stint for stint in racing if not stint.judge()]
        return self._reports()

    def _reports(self) -> list[tuple[StepReport, float]]:
        return [
            (stint.report(None), car.progress) for stint, car in zip(self._stints, self.cars, strict=True)
        ]

    def _place_cars(self, start: EpisodeStart) -> float:
        track, count = self.track, len(self.cars)
        places = [(start.lap_fraction + index / count) % 1 * track.length for index in range(count)]
        self.torcs.start(count, track.struct, 1.0, 1.0)
        self._running = True
        for car, metres in zip(self.cars, places, strict=True):
            speed = (
                min(track.geometry.safe_speed(metres, SAFE_GRIP), TOP_SPEED) * (2 + start.speed_fraction) / 3
            )
            car.place(track, self._parameters, GridPlace(metres, start.track_pos, Grid().height), speed)
            self.torcs.add_car(car.struct, RaceInfo(track=pointer(track.struct)))
        return TOP_SPEED
