"""How each sensor reads in a world with left and right exchanged.

A driver that is shown every next bend as a left one learns each skill once, where it would learn it twice.
"""

from collections.abc import Sequence
from functools import cache

from paceline.envs.torcs.engine import line, road, traffic
from paceline.envs.torcs.engine.sensors import SENSORS

Reflection = list[tuple[int, int]]
"""For each value in the mirror, the index of the real value that it comes from and the sign that it gets."""


def _signs(signs: Sequence[int]) -> Reflection:
    return list(enumerate(signs))


def _moved(indices: Sequence[int], sign: int = 1) -> Reflection:
    return [(index, sign) for index in indices]


def _reflect(name: str) -> Reflection:
    size = SENSORS[name].size
    indices, half = list(range(size)), size // 2
    match name:
        case "speedX" | "speedZ" | "z" | "rpm" | "gear" | "fuel" | "damage":
            return _moved(indices)
        case "curLapTime" | "lastLapTime" | "distFromStart" | "distRaced" | "racePos":
            return _moved(indices)
        case "angle" | "trackPos" | "speedY" | "yawRate" | "lastSteer" | "curvature":
            return _moved(indices, -1)
        case "track" | "focus" | "opponents":
            return _moved(indices[::-1])
        case "wheelSpinVel" | "wheelSlip":
            return _moved([1, 0, 3, 2])  # Each axle has its right wheel and then its left one.
        case "road":
            signs = [-1] * len(road.BEND_WINDOWS) + [1] * len(road.CREST_WINDOWS)
            signs += [1, -1, 1] * len(road.GROUND_POINTS)
            return _signs(signs + [1] * (size - len(signs)))
        case "line":
            return _signs([-1] * (size - len(line.SPEED_SECONDS)) + [1] * len(line.SPEED_SECONDS))
        case "edges":
            return _moved(indices[half:] + indices[:half], -1)
        case "rivals":
            return _signs([1, -1, 1, 1, -1] * (size // traffic.RIVAL_VALUES))
        case "lanes":
            return _moved(indices[:half][::-1] + indices[half:][::-1])
        case "openings":
            one = [*_signs([1, 1, -1, -1]), *_moved([5, 4])]
            return [(first + index, sign) for first in indices[:: len(one)] for index, sign in one]
    raise KeyError(name)


@cache
def reflection(sensors: tuple[str, ...]) -> Reflection:
    """Returns the reflection of a whole observation."""
    whole: Reflection = []
    for name in sensors:
        whole += [(len(whole) + index, sign) for index, sign in _reflect(name)]
    return whole
