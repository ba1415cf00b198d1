"""Translation from an agent's action to the car's steering, pedals and gear."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import product

from paceline.envs.torcs.engine.backend import KMH, Telemetry
from paceline.envs.torcs.engine.car import SimulatedCar
from paceline.envs.torcs.scr.client import ScrClient

_GEARS = (1, 7)  # A car with fewer gears stays in its highest one.
# Each continuous control maps to the range of each of its axes.
AXES: dict[str, list[tuple[float, float]]] = {
    "steer": [(-1, 1)],
    "pedal": [(-1, 1), (-1, 1)],
    "pedals": [(-1, 1), (0, 1), (0, 1)],
    "gears": [(-1, 1), (0, 1), (0, 1), _GEARS],
}
# Each discrete action stands for an action of the "pedal" control.
DISCRETE_ACTIONS = list(product((-1.0, -0.45, -0.15, 0.0, 0.15, 0.45, 1.0), (-0.6, 0.2, 1.0)))
CONTROLS = (*AXES, "discrete")

# Above this speed (m/s) steering shrinks, so that the whole axis stays useful: a fast car needs a few
# degrees, and full lock would only spin it.
_FULL_LOCK_SPEED = 14.0
_CRUISE_KMH = 80.0

Action = int | Sequence[float]
Vehicle = SimulatedCar | ScrClient
CarCommand = tuple[float, float, float, int]  # A command is the steering, throttle, brake and gear.


class CarControls:
    """Holds the agent's latest action, and works the controls that the action leaves out."""

    def __init__(self, control: str) -> None:
        self._control = control
        self.steer = self._accel = self._brake = 0.0
        self._gear = 0

    def hold(self, action: Action, mirrored: bool = False) -> None:
        axes = DISCRETE_ACTIONS[action] if isinstance(action, int) else action
        self.steer = _clip(-axes[0] if mirrored else axes[0], -1.0, 1.0)
        if len(axes) == 2:
            self._press(_clip(axes[1], -1.0, 1.0))
        elif len(axes) > 2:
            self._accel, self._brake = _clip(axes[1], 0.0, 1.0), _clip(axes[2], 0.0, 1.0)
            self._gear = round(_clip(axes[3], *_GEARS)) if len(axes) == 4 else 0

    def command(self, car: Vehicle) -> CarCommand:
        """Returns the command for the next control step."""
        if self._control == "steer":
            self._cruise(car.state)
        gear = self._gear or car.automatic_gear()
        return self._wheel(self.steer, car.state.speed_x), self._accel, self._brake, gear

    def nearest_action(self, command: CarCommand, speed: float) -> Action:
        """Returns the action that comes closest to a robot's command."""
        wheel, accel, brake, gear = command
        steer = _clip(wheel / self._wheel(1.0, speed), -1.0, 1.0)
        accel, brake = _clip(accel, 0.0, 1.0), _clip(brake, 0.0, 1.0)
        pedal = -brake if brake else accel
        if self._control == "discrete":
            return DISCRETE_ACTIONS.index(min(DISCRETE_ACTIONS, key=partial(math.dist, (steer, pedal))))
        axes = [steer, pedal] if self._control == "pedal" else [steer, accel, brake, _clip(gear, *_GEARS)]
        return axes[: len(AXES[self._control])]

    def _press(self, pedal: float) -> None:
        self._accel, self._brake = (pedal, 0.0) if pedal > 0 else (0.0, -pedal)

    def _wheel(self, steer: float, speed: float) -> float:
        return steer * _FULL_LOCK_SPEED / speed if speed > _FULL_LOCK_SPEED else steer

    def _cruise(self, state: Telemetry) -> None:
        too_slow = _CRUISE_KMH * (1 - abs(self.steer) / 2) - state.speed_x * KMH
        self._press(_clip(too_slow / 20, -0.3, 0.6))


class GymTorcsControls(CarControls):
    """The controls of gym_torcs, whose steering is not scaled with speed.

    The automatic throttle aims at `50 - 50 steer` km/h and never brakes.
    """

    def _wheel(self, steer: float, speed: float) -> float:
        return steer

    def _cruise(self, state: Telemetry) -> None:
        speed = state.speed_x * KMH
        self._accel += 0.01 if speed < 50 - 50 * self.steer else -0.01
        self._accel = _clip(self._accel, 0.0, 0.2)
        if speed < 10:
            self._accel = min(self._accel + 1 / (abs(speed) + 0.1), 1.0)


def _clip(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value
