"""The `line` sensor, which shows a racing line and the speed that it allows."""

import math
from array import array
from cmath import rect
from collections.abc import Callable, Sequence

from paceline.envs.torcs.engine.backend import Telemetry
from paceline.envs.torcs.engine.geometry import TrackGeometry
from paceline.envs.torcs.engine.road import GRAVITY, TOP_SPEED, Ground

PLACE_METRES = (0, 15, 35, 60, 100)
TURN_SECONDS = (0.1, 0.35, 0.7, 1.2)
SPEED_SECONDS = (0.0, 0.5, 1.0)
LINE_SIZE = 2 + len(PLACE_METRES) + len(TURN_SECONDS) + len(SPEED_SECONDS)

_NODE_METRES = 6
# The line is relaxed at every eighth node first, since one sweep carries a change only to the next node.
_STRIDES, _SWEEPS = (8, 4, 2, 1), 30
_EDGE_METRES, _WIDEST = 1.5, 0.78  # The line keeps this far from an edge, and within this `track_pos`.

# These are car1-trb1's: its grip as multiples of the road's friction, and its downforce in m/s² per (m/s)².
_CORNERING, _BRAKING, _DOWNFORCE = 1.55, 1.2, 0.002
# Its floor hits the road, which is damage, in dips from about 1.5 g and after crests from 0.8 g. Each pair is
# the metres to either side over which the road's rise and fall is measured, and the m/s² that are safe.
_DIP, _CREST = (4, 1.0 * GRAVITY), (12, -0.6 * GRAVITY)


class RacingLine:
    """A line of little curvature within the road, as tables with an entry for each metre of the lap."""

    def __init__(self, geometry: TrackGeometry, ground_at: Callable[[float], Ground]) -> None:
        self._metres, self._half_width = math.ceil(geometry.length), geometry.width / 2
        offsets, bends = _relax(geometry, min(self._half_width - _EDGE_METRES, _WIDEST * self._half_width))
        self._offsets, self._bends = _resampled(offsets, self._metres), _resampled(bends, self._metres)
        centre = zip(map(ground_at, range(self._metres)), self._offsets, strict=True)
        grounds = [ground._replace(height=ground.height + ground.bank * left) for ground, left in centre]
        self._top_speeds = _top_speeds(self._bends, grounds)

    def metres_off(self, car: Telemetry) -> float:
        """Returns how far the line is to the left of the car."""
        return self._ahead(self._offsets, car, 0) - car.track_pos * self._half_width

    def sweep(self, car: Telemetry, seconds: float) -> float:
        """Returns how far the line moves to the left over what the car covers in these seconds."""
        return self._ahead(self._offsets, car, car.speed_x * seconds) - self._ahead(self._offsets, car, 0)

    def overspeed(self, car: Telemetry, metres_ahead: float = 0) -> float:
        """Returns by how many m/s the car is too fast for the bends, dips and crests to come."""
        return car.speed_x - self._ahead(self._top_speeds, car, metres_ahead)

    def read(self, car: Telemetry) -> list[float]:
        """Returns `LINE_SIZE` values, each of which is usually within ±2."""
        ahead, offsets, speed = self._ahead, self._offsets, car.speed_x
        drift = (ahead(offsets, car, 3) - ahead(offsets, car, -3)) / 6
        return [
            self.metres_off(car) / 3,
            5 * (car.angle + math.atan(drift)),
            *(ahead(offsets, car, metres) / self._half_width for metres in PLACE_METRES),
            *(2 * speed * ahead(self._bends, car, speed * seconds) for seconds in TURN_SECONDS),
            *(2 * math.tanh(self.overspeed(car, speed * seconds) / 10) for seconds in SPEED_SECONDS),
        ]

    def _ahead(self, table: Sequence[float], car: Telemetry, metres: float) -> float:
        return table[round(car.from_start + metres) % self._metres]


def _relax(geometry: TrackGeometry, room: float) -> tuple[list[float], list[float]]:
    """Returns the line's metres to the left of the centre, and its curvature, at evenly spaced nodes.

    Each node is moved across the road until its curvature is the mean of its neighbours', which is the method
    of Coulom's K1999 driver (thesis, 2002).
    """
    count = _STRIDES[0] * math.ceil(geometry.length / _NODE_METRES / _STRIDES[0])
    poses = [geometry.pose(node * geometry.length / count) for node in range(count)]
    offsets = [0.0] * (count // _STRIDES[0])
    for stride in _STRIDES:
        centres = [complex(x, y) for x, y, _ in poses[::stride]]
        lefts = [rect(1, heading) * 1j for _, _, heading in poses[::stride]]
        offsets = list(_resampled(offsets, len(centres)))
        points = [
            centre + offset * left for centre, offset, left in zip(centres, offsets, lefts, strict=True)
        ]
        for node in [*range(-len(points) + 2, 0), 0, 1] * _SWEEPS:
            a, b, c, d, e = (points[node + step] for step in range(-2, 3))
            excess = _curvature(b, c, d) - (_curvature(a, b, c) + _curvature(c, d, e)) / 2
            offsets[node] = min(max(offsets[node] + excess * abs(c - b) * abs(d - c) / 2, -room), room)
            points[node] = centres[node] + offsets[node] * lefts[node]
    return offsets, [_curvature(points[i - 1], points[i], points[(i + 1) % count]) for i in range(count)]


def _curvature(a: complex, b: complex, c: complex) -> float:
    """Returns the curvature of the circle through three points, which is positive to the left."""
    turn = (c - b) / (b - a)
    return 2 * turn.imag / abs(turn * (c - a))


def _resampled(lap: Sequence[float], count: int) -> "array[float]":
    places = (divmod(index * len(lap) / count, 1) for index in range(count))
    return array("f", ((1 - part) * lap[int(i)] + part * lap[(int(i) + 1) % len(lap)] for i, part in places))


def _top_speeds(bends: Sequence[float], grounds: Sequence[Ground]) -> "array[float]":
    """Returns the speeds from which the car can brake for every bend, dip and crest ahead."""

    def squared_for_ride(metre: int, span: int, safe: float) -> float:
        behind, here, ahead = (grounds[(metre + step) % len(grounds)].height for step in (-span, 0, span))
        return 1 / max((behind - 2 * here + ahead) / span**2 / safe, 1e-9)

    limits = []
    for metre, (bend, ground) in enumerate(zip(bends, grounds, strict=True)):
        grip = _CORNERING * ground.friction
        for_bend = grip * GRAVITY / max(abs(bend) - grip * _DOWNFORCE, 1e-9)
        limits.append(min(for_bend, squared_for_ride(metre, *_DIP), squared_for_ride(metre, *_CREST)))
    speeds, squared = array("f", bends), TOP_SPEED**2
    for metre in [*reversed(range(len(bends)))] * 2:  # The second lap carries the first bends over the line.
        braking = _BRAKING * grounds[metre].friction * (GRAVITY + _DOWNFORCE * squared)
        squared = min(squared + 2 * braking, limits[metre], TOP_SPEED**2)
        speeds[metre] = math.sqrt(squared)
    return speeds
