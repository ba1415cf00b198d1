"""From an agent's action to the car's steering, pedals and gear."""

from collections.abc import Sequence
from itertools import product

from paceline.envs.torcs.backend import KMH, Backend, Telemetry

# The range of each axis of the continuous controls.
AXES: dict[str, list[tuple[float, float]]] = {
    "steer": [(-1, 1)],
    "pedal": [(-1, 1), (-1, 1)],
    "pedals": [(-1, 1), (0, 1), (0, 1)],
    "gears": [(-1, 1), (0, 1), (0, 1), (1, 7)],
}
# Each is a "pedal" action.
DISCRETE_ACTIONS = list(product((-1.0, -0.45, -0.15, 0.0, 0.15, 0.45, 1.0), (-0.6, 0.2, 1.0)))
CONTROLS = (*AXES, "discrete")

# Above this speed (m/s) steering shrinks, so that the whole axis stays useful: a fast car needs a few
# degrees, and full lock would only spin it.
_FULL_LOCK_SPEED = 14.0
_CRUISE_KMH = 80.0

Command = tuple[float, float, float, int]  # Steering, throttle, brake, gear.


class Driver:
    """Holds one action, and works the controls that the agent leaves to it at every control step."""

    def __init__(self, control: str) -> None:
        self._control = control
        self._axes = AXES.get(control, [])
        self.steer = self._accel = self._brake = 0.0
        self._gear = 0

    def hold(self, action: int | Sequence[float]) -> None:
        if isinstance(action, int):
            self.steer, *rest = DISCRETE_ACTIONS[action]
        else:
            self.steer, *rest = [
                low if value < low else high if value > high else value
                for value, (low, high) in zip(action, self._axes, strict=True)
            ]
        if len(rest) == 1:
            self._press(rest[0])
        elif rest:
            self._accel, self._brake = rest[:2]
            self._gear = round(rest[2]) if len(rest) == 3 else 0

    def command(self, backend: Backend) -> Command:
        if self._control == "steer":
            self._cruise(backend.state)
        gear = self._gear or backend.automatic_gear()
        return self._wheel(backend.state.speed_x), self._accel, self._brake, gear

    def _press(self, pedal: float) -> None:
        self._accel, self._brake = (pedal, 0.0) if pedal > 0 else (0.0, -pedal)

    def _wheel(self, speed: float) -> float:
        return self.steer * _FULL_LOCK_SPEED / speed if speed > _FULL_LOCK_SPEED else self.steer

    def _cruise(self, state: Telemetry) -> None:
        too_slow = _CRUISE_KMH * (1 - abs(self.steer) / 2) - state.speed_x * KMH
        self._press(min(max(too_slow / 20, -0.3), 0.6))


class GymTorcsDriver(Driver):
    """gym_torcs steers unscaled, and its automatic throttle aims at `50 - 50 steer` km/h without braking."""

    def _wheel(self, speed: float) -> float:
        return self.steer

    def _cruise(self, state: Telemetry) -> None:
        speed = state.speed_x * KMH
        self._accel += 0.01 if speed < 50 - 50 * self.steer else -0.01
        self._accel = min(max(self._accel, 0.0), 0.2)
        if speed < 10:
            self._accel = min(self._accel + 1 / (abs(speed) + 0.1), 1.0)
