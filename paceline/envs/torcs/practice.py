"""Draws whether an episode has ghosts and where it starts, and records the races that ghosts replay."""

from contextlib import closing
from functools import cache

import numpy as np

from paceline.envs.torcs.engine.backend import EpisodeStart
from paceline.envs.torcs.engine.install import find_install
from paceline.envs.torcs.engine.recorder import ROBOTS, RaceRecorder, RecordedRace
from paceline.envs.torcs.episode.ghosts import Haunting
from paceline.envs.torcs.episode.settings import TorcsSettings
from paceline.envs.torcs.process.handle import SimulatorProcess

# A racer must also lap alone, and get through the crowd at the start.
ALONE_CHANCE, GRID_CHANCE = 0.2, 0.15


@cache
def recorded_race(track: str, car: str, number: int) -> RecordedRace:
    """Races the robots, which takes some seconds. `number` chooses their order on the grid."""
    install, order = find_install(), np.random.default_rng(number).permutation(ROBOTS)
    with closing(SimulatorProcess(install, RaceRecorder, install, car, timeout=600)) as process:
        return process.call(RaceRecorder.record, EpisodeStart(track, order=tuple(order.tolist())))


def draw_practice(
    settings: TorcsSettings, start: EpisodeStart, random: np.random.Generator
) -> tuple[EpisodeStart, Haunting | None]:
    """Returns the episode's start, which is the given one or the back of the grid, and its ghosts."""
    chance = random.random()
    if chance < ALONE_CHANCE:
        return start, None
    race = recorded_race(start.track, settings.car, int(random.integers(settings.ghosts)))
    if from_grid := start.lap_fraction is None or chance > 1 - GRID_CHANCE:
        start = EpisodeStart(start.track, race.last_place.progress / race.length, race.last_place.track_pos)
    return start, Haunting(race, int(random.integers(2**63)), from_grid)
