"""What is known of a car and its race, whether the simulator runs it or an SCR server does."""

from dataclasses import dataclass
from typing import NamedTuple

CONTROL_PERIOD = 0.02  # A control step lasts this many seconds, so drivers act at 50 Hz.
KMH = 3.6  # One m/s is this many km/h.
# The range finders point at these angles, in degrees and negative to the left.
RANGE_ANGLES = (-45, -19, -12, -7, -4, -2.5, -1.7, -1, -0.5, 0, 0.5, 1, 1.7, 2.5, 4, 7, 12, 19, 45)
MAX_CARS = 20  # The smallest tracks have room for a grid of this size.
CAMERA_SIZE, VIDEO_SIZE = (64, 64), (640, 480)  # Each size is a width and a height.


class CarLostError(Exception):
    """The episode cannot go on because the simulator or the server failed. A reset recovers from this."""


class EpisodeStart(NamedTuple):
    """Where the cars start an episode, and how fast they are moving then."""

    track: str
    lap_fraction: float | None = None  # None starts the cars on the grid.
    track_pos: float = 0.0
    speed_fraction: float = 0.0  # This is a fraction of the speed that is safe at that place.
    order: tuple[int, ...] = ()  # This lists the cars from first to last. If it is empty, the robots lead.


@dataclass(slots=True)
class Telemetry:
    """The car's readings that every control step refreshes, in metres, seconds and radians."""

    angle: float = 0.0  # The angle runs from the car's heading to the road's, and is positive to the left.
    track_pos: float = 0.0  # The left edge is +1 and the right edge is -1.
    speed_x: float = 0.0
    speed_y: float = 0.0
    speed_z: float = 0.0
    rpm: float = 0.0  # SCR's rpm is 10 x rad/s.
    gear: int = 0
    damage: float = 0.0
    fuel: float = 0.0
    from_start: float = 0.0
    distance: float = 0.0
    laps: int = 0
    lap_time: float = 0.0
    last_lap_time: float = 0.0
    x: float = 0.0
    y: float = 0.0
    half_width: float = 6.0  # An SCR server does not tell this, so the default is the usual one.
    place: int = 1
    touching: bool = False  # This says whether the car touched another in the last control period.
    metres_passed: float = 0.0  # These were gained on nearby cars in the last control period.
    crowding: float = 0.0  # This grows by up to 1 for each car that comes close.
    # The `line` sensor sets these two, so that a reward never counts what the driver is not shown.
    overspeed: float = 0.0
    off_line: float = 0.0  # This stays 0 beside other cars, as passing means leaving the line.
