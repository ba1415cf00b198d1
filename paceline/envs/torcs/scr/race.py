"""The half of the SCR server that runs in the simulator process."""

from collections.abc import Sequence

from paceline.envs.torcs.engine.backend import EpisodeStart
from paceline.envs.torcs.engine.install import TorcsInstall
from paceline.envs.torcs.engine.sensors import SCR_SENSORS
from paceline.envs.torcs.engine.simulator import Entries, Simulator
from paceline.envs.torcs.scr import messages as scr

# SCR calls the car's controls effectors, and each has this range. An angle beyond ±90 switches focus off.
EFFECTORS = {
    "steer": (-1, 1),
    "accel": (0, 1),
    "brake": (0, 1),
    "gear": (-1, 7),
    "clutch": (0, 1),
    "focus": (-360, 360),
}


class ScrRace:
    """A race that takes SCR's actions and answers with SCR's sensor messages."""

    def __init__(self, install: TorcsInstall, track: str, car: str, opponents: int) -> None:
        self._simulator = Simulator(install, Entries(car, opponents=install.opponents(opponents, car)))
        self._car = self._simulator.cars[0]
        self._start = EpisodeStart(track)
        self._simulator.reset(self._start)

    def restart(self, range_angles: Sequence[float]) -> bytes:
        self._car.aim(range_angles)
        self._simulator.reset(self._start)
        self._car.focus_angle = 360
        self._held = dict.fromkeys(EFFECTORS, 0.0) | {"focus": 360}
        return self._sensors()

    def step(self, action: scr.Message) -> bytes:
        """Drives one control step and returns the sensors. Effectors that are left out keep their values."""
        held = self._held
        for name, (low, high) in EFFECTORS.items():
            if name in action:
                held[name] = min(max(action[name][0], low), high)
        self._car.focus_angle = held["focus"]
        self._car.command(held["steer"], held["accel"], held["brake"], round(held["gear"]), held["clutch"])
        self._simulator.advance()
        return self._sensors()

    def _sensors(self) -> bytes:
        car, state = self._car, self._car.state
        readings = {
            name: [getattr(state, sensor.field) * sensor.to_scr] if sensor.field else car.read(name)
            for name, sensor in SCR_SENSORS.items()
        }
        # `lap` is not in SCR, but the gym-torcs package needs it and other clients ignore it.
        return scr.encode({**readings, "lap": [state.laps + 1]})
