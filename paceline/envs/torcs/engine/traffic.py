"""The sensors that see other cars."""

import math
from collections.abc import Callable, Sequence

from paceline.envs.torcs.engine.backend import Telemetry
from paceline.envs.torcs.engine.geometry import MAX_RANGE

SECTORS = 36
RIVALS_AHEAD, RIVALS_BEHIND, RIVAL_VALUES = 3, 2, 5
RIVALS_SIZE = (RIVALS_AHEAD + RIVALS_BEHIND) * RIVAL_VALUES
SIGHT_AHEAD, SIGHT_BEHIND = 80.0, 25.0
CAR_LENGTH = 5.0
_CROWDED_AHEAD, _CROWDED_ASIDE = 6.5, 2.3
LANE_METRES = (-4.5, -3.0, -1.5, 0.0, 1.5, 3.0, 4.5)  # These are to the left of the car.
LANES_SIZE = 2 * len(LANE_METRES)
OPENINGS, OPENING_VALUES = 2, 6
OPENINGS_SIZE = OPENINGS * OPENING_VALUES
_PASSING_ROOM = 3.5  # A pass needs about these metres between a car's centre and the edge.
SPARE_BRAKING = 2.5  # A car can count on braking harder than the one ahead by this many m/s².


def sector_distances(own: Telemetry, yaw: float, others: Sequence[Telemetry]) -> list[float]:
    """Returns SCR's `opponents`: the metres to the nearest car in each 10°, clockwise from behind."""
    distances = [MAX_RANGE] * SECTORS
    for other in others:
        x, y = other.x - own.x, other.y - own.y
        sector = int((math.pi + yaw - math.atan2(y, x)) % math.tau / math.tau * SECTORS) % SECTORS
        distances[sector] = min(distances[sector], math.hypot(x, y))
    return distances


def _gaps(own: Telemetry, others: Sequence[Telemetry], length: float) -> list[tuple[float, Telemetry]]:
    """Pairs each car with its metres ahead, the short way around the lap."""
    return [(math.remainder(other.from_start - own.from_start, length), other) for other in others]


def nearest_rivals(own: Telemetry, others: Sequence[Telemetry], length: float) -> list[float]:
    """Describes the nearest cars ahead and behind along a road of this lap `length`.

    All the values of a car fade to 0 at the limit of sight, so an empty road reads as zeros.
    """
    gaps = sorted(_gaps(own, others, length), key=lambda pair: abs(pair[0]))
    values: list[float] = []
    for sign, count, sight in ((1, RIVALS_AHEAD, SIGHT_AHEAD), (-1, RIVALS_BEHIND, SIGHT_BEHIND)):
        seen = [(abs(gap), car) for gap, car in gaps if (gap >= 0) == (sign > 0) and abs(gap) < sight][:count]
        for gap, car in seen:
            aside = (car.track_pos - own.track_pos) * own.half_width
            (along, across), (own_along, own_across) = road_speeds(car), road_speeds(own)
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


def lanes(own: Telemetry, others: Sequence[Telemetry], length: float) -> list[float]:
    """Returns how urgently each lane is blocked ahead, and then how far each is taken beside the car.

    The values do not depend on which car is which, so they change smoothly as cars pass each other.
    """
    blocked, taken = [0.0] * len(LANE_METRES), [0.0] * len(LANE_METRES)
    own_along, own_across = road_speeds(own)
    for gap, other in _gaps(own, others, length):
        if not -SIGHT_BEHIND < gap < SIGHT_AHEAD:
            continue
        along, across = road_speeds(other)
        aside, closing = (other.track_pos - own.track_pos) * own.half_width, own_along - along
        room, drift = max(gap - CAR_LENGTH, 0), across - own_across
        too_fast = closing - math.sqrt(2 * SPARE_BRAKING * room)
        urgency = min(1 + too_fast / 8, 2.5) * min(gap / CAR_LENGTH, 1)
        if gap > 0 and urgency > 0:
            _mark(blocked, aside + drift * min(0.2 + room / max(closing, 1), 0.7), 1.5 * urgency)
        _mark(taken, aside + 0.3 * drift, 2 * math.exp(-(((gap - 0.3 * closing) / 7) ** 2)))
    return blocked + taken


def _mark(values: list[float], aside: float, strength: float) -> None:
    """Raises the lanes that a car at these metres to the left would reach into."""
    for index, lane in enumerate(LANE_METRES):
        values[index] = max(values[index], strength * math.exp(-(((aside - lane) / 2) ** 2)))


def openings(
    own: Telemetry,
    others: Sequence[Telemetry],
    length: float,
    sweep: Callable[[Telemetry, float], float],
) -> list[float]:
    """Describes the room beside the next cars to pass, where they should be once the car gets there.

    A car is expected to move half as it does now, and half with the racing line's `sweep`.
    """
    ahead = [(gap, other) for gap, other in _gaps(own, others, length) if -2 * CAR_LENGTH < gap < SIGHT_AHEAD]
    ahead.sort(key=lambda pair: pair[0])
    values: list[float] = []
    (own_along, own_across), half_width = road_speeds(own), own.half_width
    for gap, other in ahead[:OPENINGS]:
        along, across = road_speeds(other)
        wait = max(gap - CAR_LENGTH, 0) / max(own_along - along, 2)
        seconds = 0.4 + min(wait, 1.0)
        left = other.track_pos * half_width + (across * seconds + sweep(other, seconds)) / 2
        aside = left - own.track_pos * half_width - 0.4 * own_across
        weight = 2 * min(2 + gap / CAR_LENGTH, 1 - gap / SIGHT_AHEAD, 1) / (1 + (wait / 3) ** 2)
        in_the_way = math.exp(-((aside / 3) ** 2))
        values += (
            weight * math.tanh(gap / CAR_LENGTH),
            weight * in_the_way,
            weight * in_the_way * math.tanh(aside),
            weight * math.tanh(aside / 4),
            weight * math.tanh((half_width - left - _PASSING_ROOM) / 2),
            weight * math.tanh((half_width + left - _PASSING_ROOM) / 2),
        )
    return values + [0.0] * (OPENINGS_SIZE - len(values))


def crowding(ahead: float, aside: float) -> float:
    """Returns about 0.5 for a car that touches at these metres, and nearly 0 for one that is clear."""
    return math.exp(-((ahead / _CROWDED_AHEAD) ** 2) - (aside / _CROWDED_ASIDE) ** 2)


def road_speeds(car: Telemetry) -> tuple[float, float]:
    """Returns the speed along the road and the speed to its left."""
    cos, sin = math.cos(car.angle), math.sin(car.angle)
    return car.speed_x * cos + car.speed_y * sin, car.speed_y * cos - car.speed_x * sin
