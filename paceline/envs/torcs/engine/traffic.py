"""The sensors that see other cars."""

import math
from collections.abc import Sequence

from paceline.envs.torcs.engine.backend import Telemetry
from paceline.envs.torcs.engine.geometry import MAX_RANGE

SECTORS = 36
RIVALS_AHEAD, RIVALS_BEHIND, RIVAL_VALUES = 3, 2, 5
RIVALS_SIZE = (RIVALS_AHEAD + RIVALS_BEHIND) * RIVAL_VALUES
SIGHT_AHEAD, SIGHT_BEHIND = 80.0, 25.0
CAR_LENGTH = 5.0
_CROWDED_AHEAD, _CROWDED_ASIDE = 6.5, 2.3


def sector_distances(own: Telemetry, yaw: float, others: Sequence[Telemetry]) -> list[float]:
    """Returns SCR's `opponents`: the metres to the nearest car in each 10°, clockwise from behind."""
    distances = [MAX_RANGE] * SECTORS
    for other in others:
        x, y = other.x - own.x, other.y - own.y
        sector = int((math.pi + yaw - math.atan2(y, x)) % math.tau / math.tau * SECTORS) % SECTORS
        distances[sector] = min(distances[sector], math.hypot(x, y))
    return distances


def nearest_rivals(own: Telemetry, others: Sequence[Telemetry], length: float, width: float) -> list[float]:
    """Describes the nearest cars ahead and behind along a road of this lap `length` and `width`.

    All the values of a car fade to 0 at the limit of sight, so an empty road reads as zeros.
    """
    gaps = [(math.remainder(other.from_start - own.from_start, length), other) for other in others]
    gaps.sort(key=lambda pair: abs(pair[0]))
    values: list[float] = []
    for sign, count, sight in ((1, RIVALS_AHEAD, SIGHT_AHEAD), (-1, RIVALS_BEHIND, SIGHT_BEHIND)):
        seen = [(abs(gap), car) for gap, car in gaps if (gap >= 0) == (sign > 0) and abs(gap) < sight][:count]
        for gap, car in seen:
            aside = (car.track_pos - own.track_pos) * width / 2
            (along, across), (own_along, own_across) = _road_speeds(car), _road_speeds(own)
            nearness = math.sqrt(1 - gap / sight)
            values += (
                nearness * 2 * CAR_LENGTH / max(gap, CAR_LENGTH / 2),
                nearness * 2 * math.tanh(aside / 3),
                nearness * 2 * math.exp(-((aside / 2.5) ** 2)),
                nearness * (along - own_along) / 5,
                nearness * (across - own_across) / 3,
            )
        values += [0.0] * (RIVAL_VALUES * (count - len(seen)))
    return values


def crowding(ahead: float, aside: float) -> float:
    """Returns about 0.5 for a car that touches at these metres, and nearly 0 for one that is clear."""
    return math.exp(-((ahead / _CROWDED_AHEAD) ** 2) - (aside / _CROWDED_ASIDE) ** 2)


def _road_speeds(car: Telemetry) -> tuple[float, float]:
    """Returns the speed along the road and the speed to its left."""
    cos, sin = math.cos(car.angle), math.sin(car.angle)
    return car.speed_x * cos + car.speed_y * sin, car.speed_y * cos - car.speed_x * sin
