"""What a task needs from a car, whether it runs in this process or behind an SCR server."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

CONTROL_PERIOD = 0.02  # Seconds: drivers act at 50 Hz.
KMH = 3.6  # km/h in one m/s.
RANGE_ANGLES = (-45, -19, -12, -7, -4, -2.5, -1.7, -1, -0.5, 0, 0.5, 1, 1.7, 2.5, 4, 7, 12, 19, 45)
CAMERA_SIZE, VIDEO_SIZE = (64, 64), (640, 480)  # Width and height.


class CarLostError(Exception):
    """The episode cannot go on, through no choice of the driver's. A reset recovers."""


class EpisodeStart(NamedTuple):
    track: str
    lap_fraction: float | None = None  # None is pole position on the grid.
    track_pos: float = 0.0
    speed_fraction: float = 0.0  # Of the speed that is safe there.


@dataclass(slots=True)
class Telemetry:
    """The readings that every control step refreshes. Metres, seconds and radians."""

    angle: float = 0.0  # From the car's heading to the road's, positive to the left.
    track_pos: float = 0.0  # +1 at the left edge, -1 at the right.
    speed_x: float = 0.0
    speed_y: float = 0.0
    speed_z: float = 0.0
    rpm: float = 0.0  # SCR's unit: 10 x rad/s.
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


class Backend(Protocol):
    state: Telemetry

    def reset(self, start: EpisodeStart) -> None: ...

    def drive(self, steer: float, accel: float, brake: float, gear: int) -> None:
        """Advances one control period and refreshes `state`."""

    def automatic_gear(self) -> int: ...

    def read(self, sensor: str) -> list[float]:
        """A reading that `state` leaves out, by SCR's name and in its units."""

    def close(self) -> None: ...
