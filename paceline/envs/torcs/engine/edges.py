"""The `edges` sensor, which shows how hard a car must turn to stay on the road from wherever it is."""

import math
from cmath import rect

from paceline.envs.torcs.engine.backend import Telemetry
from paceline.envs.torcs.engine.geometry import TrackGeometry

EDGE_SECONDS = (0.45, 0.8, 1.3, 2.0)
EDGES_SIZE = 2 * len(EDGE_SECONDS)
_SLOWEST = 12.0  # A slower car looks as far ahead as one at this speed.
_GRIP = 25.0  # Readings level off beyond these m/s².


class RoadEdges:
    """The points of the left and the right edge, for each metre of the lap."""

    def __init__(self, geometry: TrackGeometry) -> None:
        poses = [geometry.pose(metre) for metre in range(math.ceil(geometry.length))]
        self._edges = [
            [complex(x, y) + rect(side * geometry.width / 2, heading) * 1j for x, y, heading in poses]
            for side in (1, -1)
        ]

    def read(self, car: Telemetry, yaw: float) -> list[float]:
        """Returns the leftward acceleration whose arc would reach each edge, after each of `EDGE_SECONDS`."""
        here, speed = complex(car.x, car.y), max(car.speed_x, _SLOWEST)
        to_course = rect(1, -yaw - math.atan(car.speed_y / speed))
        metres = [round(car.from_start + speed * seconds) % len(self._edges[0]) for seconds in EDGE_SECONDS]
        points = [(edge[metre] - here) * to_course for edge in self._edges for metre in metres]
        scale = 2 * speed * speed / _GRIP
        return [2 * math.tanh(scale * point.imag / (abs(point) ** 2 + 1e-9)) for point in points]
