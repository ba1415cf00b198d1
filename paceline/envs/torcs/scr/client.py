"""The back end that drives a car over UDP, with the SCR protocol."""

import contextlib
import math
import select
import socket
import time

from paceline.core.errors import UsageError
from paceline.envs.torcs.engine.backend import RANGE_ANGLES, CarLostError, EpisodeStart, Telemetry
from paceline.envs.torcs.engine.sensors import SCR_SENSORS
from paceline.envs.torcs.scr import messages as scr

_GREETING = b"SCR" + scr.encode({"init": RANGE_ANGLES})
_GREETING_INTERVAL = 0.5
# SCR does not describe the gearbox, so these values suit its usual car, car1-trb1.
_SHIFT_UP_RPM, _SHIFT_DOWN_RPM, _STEPS_BETWEEN_SHIFTS, _TOP_GEAR = 9000, 5000, 25, 6


class ScrClient:
    """Drives a car on an SCR server, which is a patched TORCS or `paceline torcs serve`."""

    def __init__(self, host: str, port: int, timeout: float) -> None:
        try:
            self._address = socket.getaddrinfo(host, port, socket.AF_INET, socket.SOCK_DGRAM)[0][4]
        except (OSError, UnicodeError) as error:
            raise UsageError(f"Cannot find the SCR host {host!r} ({error}). Check `host`.") from None
        self._name, self._timeout = f"{host}:{port}", timeout
        self._socket: socket.socket | None = None
        self.state = Telemetry()

    def reset(self, start: EpisodeStart) -> None:
        self.close()
        # A new socket leaves the last race's unread messages behind; a connected one hears only the server.
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        try:
            self._socket.connect(self._address)
        except OSError as error:
            raise UsageError(f"Cannot reach {self._name} ({error}). Check `host`.") from None
        self._greet()
        self.state = Telemetry(x=math.nan, y=math.nan)  # SCR does not say where the car is.
        self._steps_in_gear = 0
        self._refresh()
        self.state.laps = 0

    @property
    def cars(self) -> list["ScrClient"]:
        return [self]

    def command(self, steer: float, accel: float, brake: float, gear: int) -> None:
        action = {"accel": accel, "brake": brake, "clutch": 0, "gear": gear, "steer": steer, "focus": 0}
        self._send(scr.encode({name: [value] for name, value in action.items()}) + b"(meta 0)")

    def advance(self) -> None:
        before = self.state.gear
        self._refresh()
        self._steps_in_gear = self._steps_in_gear + 1 if self.state.gear == before else 0

    def automatic_gear(self) -> int:
        gear, rpm = self.state.gear, self.state.rpm
        if self._steps_in_gear > _STEPS_BETWEEN_SHIFTS:
            gear += (rpm > _SHIFT_UP_RPM) - (rpm < _SHIFT_DOWN_RPM)
        return min(max(gear, 1), _TOP_GEAR)

    def read(self, sensor: str) -> list[float]:
        return self._readings[sensor]

    def close(self) -> None:
        if self._socket:
            self._send(b"(meta 1)")  # The server restarts its race, ready for the next handshake.
            self._socket.close()
        self._socket = None

    def _greet(self) -> None:
        deadline = time.monotonic() + self._timeout
        while (now := time.monotonic()) < deadline:
            self._send(_GREETING)
            while (datagram := self._receive(min(now + _GREETING_INTERVAL, deadline))) is not None:
                if datagram.startswith(scr.IDENTIFIED):
                    return
        raise UsageError(
            f"No SCR server answered at {self._name} within {self._timeout:g} s. Start one (a patched TORCS, "
            "or `paceline torcs serve`), or correct `host` and `port`."
        )

    def _refresh(self) -> None:
        state, last_lap_time, lap_time = self.state, self.state.last_lap_time, self.state.lap_time
        self._readings = readings = self._newest_readings()
        for name, sensor in SCR_SENSORS.items():
            if sensor.field:
                setattr(state, sensor.field, readings[name][0] / sensor.to_scr)
        state.gear, state.place = int(state.gear), int(state.place)
        # Two laps can take the same time, so the clock starting again counts as well.
        if state.last_lap_time > 0 and (state.last_lap_time != last_lap_time or state.lap_time < lap_time):
            state.laps += 1

    def _newest_readings(self) -> scr.Message:
        """Returns the newest readings. Older ones may be queued, as the original server does not wait."""
        deadline = time.monotonic() + self._timeout
        newest = None
        while time.monotonic() < deadline:
            datagram = self._receive(0 if newest else deadline)
            if datagram is None:
                break
            if datagram.startswith((scr.RESTART, scr.SHUTDOWN)):
                raise CarLostError(f"the SCR server at {self._name} ended the race")
            message = scr.parse(datagram)
            if all(len(message.get(name, ())) == sensor.size for name, sensor in SCR_SENSORS.items()):
                newest = message
        if newest is None:
            raise CarLostError(f"the SCR server at {self._name} sent no readings for {self._timeout:g} s")
        return newest

    def _send(self, datagram: bytes) -> None:
        assert self._socket
        with contextlib.suppress(OSError):  # If no server is listening, the wait for its reply times out.
            self._socket.send(datagram)

    def _receive(self, deadline: float) -> bytes | None:
        """Returns the next datagram, or None if none has come by the deadline."""
        assert self._socket
        while select.select([self._socket], [], [], max(deadline - time.monotonic(), 0))[0]:
            with contextlib.suppress(OSError):
                return self._socket.recv(scr.MAX_DATAGRAM)
        return None
