"""One car in the simulator, with its lap timing and its sensors."""

import math
from collections.abc import Sequence
from ctypes import addressof, memset, sizeof

from paceline.envs.torcs.engine import layout, traffic
from paceline.envs.torcs.engine.backend import CONTROL_PERIOD, RANGE_ANGLES, CarLostError, Telemetry
from paceline.envs.torcs.engine.geometry import RangeFinders
from paceline.envs.torcs.engine.libraries import TorcsLibraries
from paceline.envs.torcs.engine.track import GridPlace, LoadedTrack

_STOCK_SKILL = 2  # Lower skill levels add grip and take away damage.
_RETIRED = 0x2  # The physics and the robots ignore a car that has this flag.


class SimulatedCar:
    """A car on TORCS's own physics. `struct` keeps its address, which robots and the renderer hold on to."""

    def __init__(
        self, torcs: TorcsLibraries, index: int, model: str, field: Sequence["SimulatedCar"]
    ) -> None:
        """`field` is all the cars of the race, this one included."""
        self.struct, self.state = layout.Car(), Telemetry()
        self.retired = False
        self.ghosts: list[Telemetry] = []
        """The sensors of traffic see these as they see the other cars."""
        self._torcs, self._index, self._model, self._field = torcs, index, model, field
        self.aim(RANGE_ANGLES)

    @property
    def progress(self) -> float:
        """The metres past the start line over all laps, by which cars are ranked."""
        return self._start + self.state.distance

    def aim(self, range_angles: Sequence[float]) -> None:
        """Points the range finders of the `track` sensor at these angles."""
        self._finders = RangeFinders(range_angles)

    def place(self, track: LoadedTrack, parameters: int, where: GridPlace, speed: float) -> None:
        """Describes the car afresh, above its place on the track, for the physics to take."""
        torcs, car, from_start = self._torcs, self.struct, where.progress % track.length
        self._track, self._start, self.retired, self.ghosts = track, where.progress, False, []
        memset(addressof(car), 0, sizeof(car))
        car.index, car.model, car.skill = self._index, self._model.encode(), _STOCK_SKILL
        car.parameters, car.position = parameters, track.position(from_start, where.track_pos)
        car.x, car.y = self._placed = torcs.to_world(car.position)
        car.z = torcs.height(car.position) + where.height
        car.yaw = track.locate(car.position)[1] % math.tau
        if speed:
            # The physics takes the first velocity in the world's frame. Following the slope avoids a jolt.
            slope = torcs.height(track.position((from_start + 1) % track.length, where.track_pos))
            slope -= torcs.height(car.position)
            car.speed_x, car.speed_y = speed * math.cos(car.yaw), speed * math.sin(car.yaw)
            car.speed_z, car.pitch = speed * slope, -math.atan(slope)

    def begin(self, from_grid: bool, speed: float) -> None:
        """Starts the clock, once the car has settled on its springs."""
        car, track = self.struct, self._track
        self._check_layout(speed)
        ratios = [ratio for ratio in car.gear_ratios[2:] if ratio > 0]
        self._top_gear = len(ratios)
        self._red_line_speeds = [-math.inf] + [car.red_line * car.rear_wheel_radius / r for r in ratios]
        self._shift_rpm = 0.985 * 10 * car.red_line

        self.state = Telemetry(from_start=track.locate(car.position)[0], half_width=track.half_width)
        self._start += math.remainder(self.state.from_start - self._start, track.length)
        self.focus_angle = self._focus_ready = self._lap_began = 0.0
        # From the grid, the first lap is timed from the start signal, as in TORCS. From anywhere else,
        # timing begins at the line.
        self._timing = from_grid
        self._next_line = track.length - self.state.from_start + (track.length if from_grid else 0.0)
        self.refresh(0.0)

    def command(self, steer: float, accel: float, brake: float, gear: int, clutch: float = 0.0) -> None:
        car = self.struct
        car.steer_command = steer
        car.accel_command = accel
        car.brake_command = brake
        car.clutch_command = clutch
        car.gear_command = gear if gear < self._top_gear else self._top_gear

    def retire(self) -> None:
        """Takes the car out of the race, so that it is in nobody's way."""
        self.retired = True
        self.struct.flags |= _RETIRED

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
        """Returns a reading that `state` leaves out, by SCR's name for it and in SCR's units."""
        car, state, track = self.struct, self.state, self._track
        match sensor:
            case "track":
                return self._ranges(self._finders)
            case "curvature":
                return track.geometry.curvature_ahead(state.from_start)
            case "road":
                return track.road.read(state.from_start, state.speed_x)
            case "line":
                state.overspeed = track.line.overspeed(state)
                is_alone = len(self._field) == 1 and not self.ghosts
                state.off_line = abs(track.line.metres_off(state)) if is_alone else 0.0
                return track.line.read(state)
            case "edges":
                return track.edges.read(state, car.yaw)
            case "yawRate":
                return [car.yaw_rate]
            case "wheelSpinVel":
                return [wheel.spin for wheel in car.wheels]
            case "wheelSlip":
                slips = (wheel.spin * car.rear_wheel_radius - state.speed_x for wheel in car.wheels)
                return [math.tanh(slip / (5 + abs(state.speed_x))) for slip in slips]
            case "z":
                return [car.z - self._torcs.height(car.position)]
            case "focus":
                return self._focus()
            case "opponents":
                return traffic.sector_distances(state, car.yaw, self._others())
            case "rivals":
                return traffic.nearest_rivals(state, self._others(), track.length)
            case "lanes":
                return traffic.lanes(state, self._others(), track.length)
            case "openings":
                return traffic.openings(state, self._others(), track.length, track.line.sweep)
        raise KeyError(sensor)

    def turns_right_next(self) -> bool:
        return self._track.geometry.turns_right_next(self.state.from_start)

    def refresh(self, now: float) -> None:
        """Copies the physics' results into `state`, and times the laps."""
        car, state, track = self.struct, self.state, self._track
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

        if state.distance > self._next_line:
            crossed = now - CONTROL_PERIOD * (state.distance - self._next_line) / gained
            if self._timing:
                state.laps += 1
                state.last_lap_time = crossed - self._lap_began
            self._timing, self._lap_began = True, crossed
            self._next_line += track.length
        state.lap_time = now - self._lap_began
        self._now = now

    def _others(self) -> list[Telemetry]:
        return self.ghosts or [car.state for car in self._field if car is not self and not car.retired]

    def _check_layout(self, speed: float) -> None:
        """Compares fields from all over the car's struct with what they are known to hold."""
        car = self.struct
        for found, section, name in (
            (car.body_length, b"Car", b"body length"),
            (car.red_line, b"Engine", b"revs limiter"),
        ):
            expected = self._torcs.get_number(car.parameters, section, name, None, math.nan)
            layout.check(math.isclose(found, expected, rel_tol=1e-4), f"the car's {name.decode()}")
        layout.check(math.dist((car.x, car.y), self._placed) < 5 + speed, "the car's position")
        layout.check(self._track.holds(car.position), "the car's place on the track")

    def _ranges(self, finders: RangeFinders) -> list[float]:
        state = self.state
        if abs(state.track_pos) > 1:
            return [-1.0] * len(finders.rays)
        return self._track.geometry.ranges(state.x, state.y, self.struct.yaw, state.from_start, finders)

    def _focus(self) -> list[float]:
        """Reads five range finders that are a degree apart, which SCR lets a driver do once a second."""
        if self._now < self._focus_ready or abs(self.focus_angle) > 90:
            return [-1.0] * 5
        self._focus_ready = self._now + 1 - CONTROL_PERIOD / 2
        return self._ranges(RangeFinders([self.focus_angle + offset for offset in range(-2, 3)]))
