"""The back end that runs a car on TORCS's own physics."""

import math
from collections.abc import Sequence
from ctypes import addressof, byref, c_double, c_int, memset, pointer, sizeof

from paceline.envs.torcs.engine import layout
from paceline.envs.torcs.engine.backend import (
    CONTROL_PERIOD,
    RANGE_ANGLES,
    CarLostError,
    EpisodeStart,
    Telemetry,
)
from paceline.envs.torcs.engine.geometry import MAX_RANGE, Point, RangeFinders
from paceline.envs.torcs.engine.install import TorcsInstall
from paceline.envs.torcs.engine.layout import Car, RaceInfo, Situation
from paceline.envs.torcs.engine.libraries import TorcsLibraries
from paceline.envs.torcs.engine.track import LoadedTrack

_TICK = c_double.from_param(0.002)
_NO_TELEMETRY = c_int.from_param(-1)
_TICKS_PER_CONTROL = 10
_SETTLING_TICKS = 500
_SPIN_UP_TICKS = 200
_STOCK_SKILL = 2  # Lower skill levels add grip and take away damage.
_RUNNING = 1
_DROP_HEIGHT = 0.2
_ROLLING_GRIP = 8.0  # This grip, in m/s², is well within what the cars have on asphalt.
_ROLLING_TOP_SPEED = 45.0


class Simulator:
    """One car on TORCS's own physics, with lap timing and the SCR sensors."""

    def __init__(self, install: TorcsInstall, car: str, fuel: float | None = None) -> None:
        self.torcs = TorcsLibraries(install)
        self.state = Telemetry()
        self.car = Car()
        self.situation = Situation(car_count=1, race_state=_RUNNING, cars=pointer(pointer(self.car)))
        self._situation = byref(self.situation)
        self._model = car
        self._parameters = self.torcs.read_car(car)
        if fuel is not None:
            self.torcs.set_number(self._parameters, b"Car", b"initial fuel", None, fuel)
        self._track_name: str | None = None
        self._running = False
        self.aim(RANGE_ANGLES)

    def aim(self, range_angles: Sequence[float]) -> None:
        """Points the range finders of the `track` sensor at these angles."""
        self._finders = RangeFinders(range_angles)

    def reset(self, start: EpisodeStart) -> None:
        self.close()
        if start.track != self._track_name:
            self.track, self._track_name = LoadedTrack(self.torcs, start.track), start.track
        track = self.track
        if start.lap_fraction is None:
            from_start, track_pos = track.pole_position()
        else:
            from_start, track_pos = start.lap_fraction * track.length, start.track_pos
        safe_speed = min(track.geometry.safe_speed(from_start, _ROLLING_GRIP), _ROLLING_TOP_SPEED)
        self._place(from_start, track_pos, start.speed_fraction * safe_speed)

        self.state = Telemetry(from_start=track.locate(self.car.position)[0])
        self.focus_angle = 0.0
        self._focus_ready = self._lap_began = self.situation.time = 0.0
        # From the grid, the first lap is timed from the start signal, as in TORCS. From anywhere else,
        # timing begins at the line.
        self._timing = start.lap_fraction is None
        self._next_line = track.length - self.state.from_start + (track.length if self._timing else 0.0)
        self._refresh()

    def drive(self, steer: float, accel: float, brake: float, gear: int, clutch: float = 0.0) -> None:
        car, tick, situation = self.car, self.torcs.tick, self._situation
        car.steer_command = steer
        car.accel_command = accel
        car.brake_command = brake
        car.clutch_command = clutch
        car.gear_command = gear if gear < self._top_gear else self._top_gear
        for _ in range(_TICKS_PER_CONTROL):
            tick(situation, _TICK, _NO_TELEMETRY)
        self.situation.time += CONTROL_PERIOD
        self._refresh()

    def automatic_gear(self) -> int:
        """Returns the gear to use: up at the red line, and down once the lower gear has revs to spare."""
        gear, speed, limits = self.state.gear, self.state.speed_x, self._red_line_speeds
        if gear < 1:
            return next((gear for gear in range(1, self._top_gear) if speed < limits[gear]), self._top_gear)
        # Road speed counts too, so that spinning wheels do not run through the gears.
        if self.state.rpm > self._shift_rpm and speed > 0.86 * limits[gear]:
            return gear + 1
        return gear - 1 if speed < 0.82 * limits[gear - 1] else gear

    def read(self, sensor: str) -> list[float]:
        match sensor:
            case "track":
                return self._ranges(self._finders)
            case "curvature":
                return self.track.geometry.curvature_ahead(self.state.from_start)
            case "yawRate":
                return [self.car.yaw_rate]
            case "wheelSpinVel":
                return [wheel.spin for wheel in self.car.wheels]
            case "z":
                return [self.car.z - self.torcs.height(self.car.position)]
            case "focus":
                return self._focus()
            case "opponents":
                return [MAX_RANGE] * 36
            case "racePos":
                return [1.0]
        raise KeyError(sensor)

    def close(self) -> None:
        if self._running:
            self.torcs.stop()
        self._running = False

    def _place(self, from_start: float, track_pos: float, speed: float) -> None:
        torcs, track, car = self.torcs, self.track, self.car
        memset(addressof(car), 0, sizeof(car))
        car.model, car.skill, car.parameters = self._model.encode(), _STOCK_SKILL, self._parameters
        car.position = track.position(from_start, track_pos)
        car.x, car.y = placed = torcs.to_world(car.position)
        car.z = torcs.height(car.position) + _DROP_HEIGHT
        car.yaw = track.locate(car.position)[1] % math.tau
        if speed:
            # The physics takes the first velocity in the world's frame. Following the slope avoids a jolt.
            slope = torcs.height(track.position((from_start + 1) % track.length, track_pos))
            slope -= torcs.height(car.position)
            car.speed_x, car.speed_y = speed * math.cos(car.yaw), speed * math.sin(car.yaw)
            car.speed_z, car.pitch = speed * slope, -math.atan(slope)
        torcs.start(1, track.struct, 1.0, 1.0)
        torcs.add_car(car, RaceInfo(track=pointer(track.struct)))
        self._running = True

        # The car drops onto its springs: on the brakes, or in neutral while the road spins up its wheels.
        car.brake_command = 0.0 if speed else 1.0
        for _ in range(_SPIN_UP_TICKS if speed else _SETTLING_TICKS):
            torcs.tick(self._situation, _TICK, _NO_TELEMETRY)
        self._check_layout(placed, speed)

        ratios = [ratio for ratio in car.gear_ratios[2:] if ratio > 0]
        self._top_gear = len(ratios)
        self._red_line_speeds = [-math.inf] + [car.red_line * car.rear_wheel_radius / r for r in ratios]
        self._shift_rpm = 0.985 * 10 * car.red_line

    def _check_layout(self, placed: Point, speed: float) -> None:
        """Compares fields from all over the car's struct with what they are known to hold."""
        car = self.car
        for found, section, name in (
            (car.body_length, b"Car", b"body length"),
            (car.red_line, b"Engine", b"revs limiter"),
        ):
            expected = self.torcs.get_number(self._parameters, section, name, None, math.nan)
            layout.check(math.isclose(found, expected, rel_tol=1e-4), f"the car's {name.decode()}")
        layout.check(math.dist((car.x, car.y), placed) < 5 + speed, "the car's position")
        layout.check(self.track.holds(car.position), "the car's place on the track")

    def _refresh(self) -> None:
        car, state, track = self.car, self.state, self.track
        position = car.position
        x, y, yaw, speed_x, speed_y = car.x, car.y, car.yaw, car.speed_x, car.speed_y
        speed_z, engine_speed = car.speed_z, car.engine_speed
        if not math.isfinite(x + y + yaw + speed_x + speed_y + speed_z + engine_speed):
            raise CarLostError("TORCS's physics returned NaN")
        from_start, heading = track.locate(position)
        gained = math.remainder(from_start - state.from_start, track.length)
        state.x, state.y = x, y
        state.speed_x, state.speed_y, state.speed_z = speed_x, speed_y, speed_z
        state.angle = math.remainder(heading - yaw, math.tau)
        state.track_pos = position.to_middle / track.half_width
        state.rpm, state.gear, state.damage, state.fuel = 10 * engine_speed, car.gear, car.damage, car.fuel
        state.from_start = from_start
        state.distance += gained

        now = self.situation.time
        if state.distance > self._next_line:
            crossed = now - CONTROL_PERIOD * (state.distance - self._next_line) / gained
            if self._timing:
                state.laps += 1
                state.last_lap_time = crossed - self._lap_began
            self._timing, self._lap_began = True, crossed
            self._next_line += track.length
        state.lap_time = now - self._lap_began

    def _ranges(self, finders: RangeFinders) -> list[float]:
        state = self.state
        if abs(state.track_pos) > 1:
            return [-1.0] * len(finders.rays)
        return self.track.geometry.ranges(state.x, state.y, self.car.yaw, state.from_start, finders)

    def _focus(self) -> list[float]:
        """Reads five range finders that are a degree apart, which SCR lets a driver do once a second."""
        if self.situation.time < self._focus_ready or abs(self.focus_angle) > 90:
            return [-1.0] * 5
        self._focus_ready = self.situation.time + 1 - CONTROL_PERIOD / 2
        return self._ranges(RangeFinders([self.focus_angle + offset for offset in range(-2, 3)]))
