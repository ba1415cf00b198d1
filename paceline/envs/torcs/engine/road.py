"""The `road` sensor, which describes the road ahead in terms that mean the same on every track."""

import math
from array import array
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from paceline.envs.torcs.engine.geometry import TrackGeometry

# These stretches are in metres ahead of the car. The last ends beyond the braking distance from top speed.
BEND_WINDOWS = tuple(pairwise((0, 5, 10, 16, 24, 34, 46, 60, 78, 100, 126, 156, 190, 230, 280)))
CREST_WINDOWS = tuple(pairwise((0, 8, 16, 26, 38, 52, 70, 92, 120, 155)))
GROUND_POINTS = (0, 30, 80)
# A bend is averaged over each of these lengths, as a racing line straightens the shorter ones out.
SMOOTHING_METRES = (10, 40, 90)
ROAD_SIZE = len(BEND_WINDOWS) + len(CREST_WINDOWS) + 3 * len(GROUND_POINTS) + len(SMOOTHING_METRES) + 1

GRAVITY = 9.81
TOP_SPEED = 100.0
_LOOK_AHEAD = BEND_WINDOWS[-1][1] + 2


class Ground(NamedTuple):
    """The road at one place: its height, how far it rises for each metre to the left, and its friction."""

    height: float
    bank: float
    friction: float


class RoadProfile:
    """Tables of the road's shape, with an entry for each metre."""

    def __init__(self, geometry: TrackGeometry, ground_at: Callable[[float], Ground]) -> None:
        bends = geometry.bends()
        heights, banks, frictions = zip(*map(ground_at, range(len(bends))), strict=True)
        slopes = [(heights[(metre + 1) % len(bends)] - heights[metre - 1]) / 2 for metre in range(len(bends))]
        self._turned = array("d", accumulate(_past_the_line(bends), initial=0.0))
        self._slopes, self._banks, self._frictions = map(_past_the_line, (slopes, banks, frictions))
        self._limits = [_speed_limits(_smoothed(bends, metres), frictions) for metres in SMOOTHING_METRES]
        self._width = geometry.width

    def read(self, from_start: float, speed: float) -> list[float]:
        """Returns `ROAD_SIZE` values, each of which is usually within ±1."""
        here = min(max(int(from_start), 0), len(self._limits[0]) - 1)
        turned, slopes = self._turned, self._slopes
        values = [_root(30 * (turned[here + b] - turned[here + a]) / (b - a)) for a, b in BEND_WINDOWS]
        values += [_root(100 * (slopes[here + b] - slopes[here + a]) / (b - a)) for a, b in CREST_WINDOWS]
        for ahead in GROUND_POINTS:
            metre = here + ahead
            values += 8 * slopes[metre], 8 * self._banks[metre], 4 * (self._frictions[metre] - 1.15)
        values += [min(3.0, 2 * (speed / limits[here] - 1)) for limits in self._limits]
        return [*values, (self._width - 12) / 3]


def _root(value: float) -> float:
    """Returns the signed square root, which keeps gentle bends visible beside hairpins."""
    return math.copysign(math.sqrt(abs(value)), value)


def _past_the_line(lap: Sequence[float]) -> "array[float]":
    return array("f", (lap[metre % len(lap)] for metre in range(len(lap) + _LOOK_AHEAD)))


def _smoothed(lap: Sequence[float], metres: int) -> list[float]:
    sums = list(
        accumulate((lap[(i - metres // 2) % len(lap)] for i in range(len(lap) + metres)), initial=0.0)
    )
    return [(sums[i + metres] - sums[i]) / metres for i in range(len(lap))]


def _speed_limits(bends: Sequence[float], frictions: Sequence[float]) -> "array[float]":
    """Returns the speeds from which a car without downforce can brake for every bend ahead."""
    limits, squared = array("f", bends), TOP_SPEED**2
    for metre in [*reversed(range(len(bends)))] * 2:  # The second lap carries the first bends over the line.
        grip = GRAVITY * frictions[metre]
        squared = min(squared + 2 * grip, grip / max(abs(bends[metre]), 1e-9), TOP_SPEED**2)
        limits[metre] = math.sqrt(squared)
    return limits
