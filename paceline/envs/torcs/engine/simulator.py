"""The back end that runs a race on TORCS's own physics."""

import math
from collections.abc import Sequence
from ctypes import POINTER, byref, c_double, c_int, pointer
from typing import NamedTuple

from paceline.envs.torcs.engine.backend import CONTROL_PERIOD, EpisodeStart
from paceline.envs.torcs.engine.car import SimulatedCar
from paceline.envs.torcs.engine.install import Robot, TorcsInstall
from paceline.envs.torcs.engine.layout import Car, RaceInfo, Situation
from paceline.envs.torcs.engine.libraries import TorcsLibraries
from paceline.envs.torcs.engine.robot import RobotDriver
from paceline.envs.torcs.engine.track import Grid, GridPlace, load_track
from paceline.envs.torcs.engine.traffic import crowding

_TICK_SECONDS = 0.002
_TICK = c_double.from_param(_TICK_SECONDS)
_NO_TELEMETRY = c_int.from_param(-1)
_TICKS_PER_CONTROL = 10
_SETTLING_TICKS = 500
_SPIN_UP_TICKS = 200
_COUNTDOWN_SECONDS = 2.0
_RUNNING, _COUNTING_DOWN = 0x1, 0x10
_RACE = 2
_ENDLESS_LAPS = 50  # Robots fill their tanks for a race of this length.
_HIT_A_CAR = 0x4
_ROLLING_GRIP = 8.0  # This grip, in m/s², is well within what the cars have on asphalt.
_ROLLING_TOP_SPEED = 45.0
_ROBOTS_ROLLING_SPEED = 15.0  # Robots start in first gear, which would lock their wheels at a higher speed.
_PASSING_BEHIND, _PASSING_AHEAD = 20.0, 40.0  # These metres are those of Wurman et al. 2022.


class Entries(NamedTuple):
    """Who takes part in a race."""

    car: str
    fuel: float | None = None
    cars: int = 1
    """The number of cars that the caller drives."""
    opponents: Sequence[Robot] = ()
    coach: Robot | None = None
    """A robot that says how it would drive the caller's first car."""
    laps: int | None = None


class Simulator:
    """A race between the caller's `cars` and built-in robots. `field` holds the first and then the second."""

    def __init__(self, install: TorcsInstall, entries: Entries) -> None:
        self.torcs, self._entries = TorcsLibraries(install), entries
        self.field: list[SimulatedCar] = []
        for index, model in enumerate([entries.car] * entries.cars + [r.car for r in entries.opponents]):
            self.field.append(SimulatedCar(self.torcs, index, model, self.field))
        self.cars, self._crowded = self.field[: entries.cars], len(self.field) > 1
        structs = (POINTER(Car) * len(self.field))(*(pointer(car.struct) for car in self.field))
        self.situation = Situation(
            car_count=len(self.field), laps=entries.laps or _ENDLESS_LAPS, race_type=_RACE, cars=structs
        )
        self._situation = byref(self.situation)
        self._parameters = self.torcs.read_car(entries.car)
        if entries.fuel is not None:
            self.torcs.set_number(self._parameters, b"Car", b"initial fuel", None, entries.fuel)
        self._robots: list[RobotDriver] = []
        self._coach: RobotDriver | None = None
        self._coach_drove_at = 0.0
        self._running = False

    def reset(self, start: EpisodeStart) -> None:
        self.close()
        torcs, entries, situation = self.torcs, self._entries, self.situation
        self.track = load_track(torcs, start.track)
        situation.race_state, situation.time = _RUNNING, 0.0
        self._robots = [RobotDriver(torcs, r, self.track.struct, situation) for r in entries.opponents]
        speed = self._place_cars(start)
        for robot, car in zip(self._robots, self.field[entries.cars :], strict=True):
            robot.take(car.struct)
        if entries.coach:
            self._coach = RobotDriver(torcs, entries.coach, self.track.struct, situation)
            self._coach.take(self.cars[0].struct)

        # The cars drop onto their springs: on the brakes, or in neutral while the road spins up the wheels.
        self._tick(1 if self._robots else 0)  # TORCS's own races have this first tick.
        for car in self.field:
            car.struct.brake_command = 0.0 if speed else 1.0
        self._tick(_SPIN_UP_TICKS if speed else _SETTLING_TICKS)
        for car in self.field:
            car.begin(start.lap_fraction is None, speed)
        self._robots_drove = 0.0
        if self._robots and not speed:
            self._count_down()
        self._rank()

    def advance(self) -> None:
        """Lets one control period pass, and refreshes every car's `state`."""
        situation, before = self.situation, [car.progress for car in self.field] if self._crowded else []
        if self._robots:
            for _ in range(_TICKS_PER_CONTROL):
                situation.time += _TICK_SECONDS
                self._tick_with_robots()
        else:
            self._tick(_TICKS_PER_CONTROL)
            situation.time += CONTROL_PERIOD
        for car in self.field:
            car.refresh(situation.time)
        if before:
            self._rank()
            self._watch_traffic(before)

    def coach_command(self) -> tuple[float, float, float, int]:
        """Returns the steering, throttle, brake and gear that the coach would use now."""
        assert self._coach
        # Some robots steer by how fast their error changes, so they must know how long an action was held.
        self._brief_robots(max(CONTROL_PERIOD, self.situation.time - self._coach_drove_at))
        self._coach_drove_at = self.situation.time
        self._coach.drive()
        car = self.cars[0].struct
        return car.steer_command, car.accel_command, car.brake_command, car.gear_command

    def close(self) -> None:
        for robot in filter(None, [*self._robots, self._coach]):
            robot.close()
        if self._running:
            self.torcs.stop()
        self._robots, self._coach, self._running = [], None, False

    def _place_cars(self, start: EpisodeStart) -> float:
        """Puts the cars on the track, and returns the speed that they have."""
        track, own = self.track, len(self.cars)
        places = track.grid_places(len(self.field))
        if start.lap_fraction is not None and self._crowded:  # The whole grid moves.
            shift = start.lap_fraction * track.length - places[-1].progress
            places = [place._replace(progress=place.progress + shift) for place in places]
        elif start.lap_fraction is not None:
            places = [GridPlace(start.lap_fraction * track.length, start.track_pos, Grid().height)]
        safe = min(track.geometry.safe_speed(p.progress % track.length, _ROLLING_GRIP) for p in places)
        top_speed = _ROBOTS_ROLLING_SPEED if self._robots else _ROLLING_TOP_SPEED
        speed = start.speed_fraction * min(safe, top_speed)

        order = start.order or (*range(own, len(self.field)), *range(own))
        set_ups = [self._parameters] * own + [robot.parameters for robot in self._robots]
        self.torcs.start(len(self.field), track.struct, 1.0, 1.0)
        self._running = True
        for index, (car, set_up) in enumerate(zip(self.field, set_ups, strict=True)):
            car.place(track, set_up, places[order.index(index)], speed)
            car.struct.place, car.struct.laps_left = order.index(index) + 1, self.situation.laps
            self.torcs.add_car(car.struct, RaceInfo(track=pointer(track.struct)))
        return speed

    def _tick(self, ticks: int) -> None:
        tick, situation = self.torcs.tick, self._situation
        for _ in range(ticks):
            tick(situation, _TICK, _NO_TELEMETRY)

    def _count_down(self) -> None:
        """Runs the seconds before the start, in which the cars cannot move and robots rev their engines."""
        situation = self.situation
        situation.race_state, situation.time, self._robots_drove = _COUNTING_DOWN, -_COUNTDOWN_SECONDS, -1.0
        while situation.race_state == _COUNTING_DOWN:
            situation.time += _TICK_SECONDS
            if situation.time >= 0:
                situation.race_state, situation.time, self._robots_drove = _RUNNING, 0.0, 0.0
            self._tick_with_robots()

    def _tick_with_robots(self) -> None:
        # Rounding makes this wait ten ticks or eleven, as it does in TORCS's own races.
        if (waited := self.situation.time - self._robots_drove) >= CONTROL_PERIOD:
            self._robots_drove = self.situation.time
            self._brief_robots(waited)
            for robot in self._robots:
                robot.drive()
        self.torcs.tick(self._situation, _TICK, _NO_TELEMETRY)

    def _brief_robots(self, waited: float) -> None:
        """Fills in what robots read of the race, which TORCS's own race manager would keep."""
        self.situation.since_robots_drove, length = waited, self.track.length
        for car in self.field:
            struct = car.struct
            struct.from_start = from_start = self.track.locate(struct.position)[0]
            struct.progress = progress = car.progress + math.remainder(from_start - car.progress, length)
            struct.laps_begun = int(progress // length) + 1
            struct.laps_left = self.situation.laps - struct.laps_begun

    def _rank(self) -> None:
        """Ranks the cars by progress. One that has finished keeps its place, and one that gave up is last."""
        laps = self._entries.laps or math.inf

        def standing(car: SimulatedCar) -> tuple[float, float]:
            if car.retired and car.state.laps >= laps:
                return -1, car.state.place
            return car.retired, -car.progress

        for place, car in enumerate(sorted(self.field, key=standing), 1):
            car.state.place = car.struct.place = place

    def _watch_traffic(self, before: list[float]) -> None:
        for car, was in zip(self.cars, before, strict=False):
            car.state.touching, car.struct.collisions = bool(car.struct.collisions & _HIT_A_CAR), 0
            car.state.metres_passed = sum(
                (car.progress - was) - (other.progress - other_was)
                for other, other_was in zip(self.field, before, strict=True)
                if not other.retired and -_PASSING_BEHIND < other_was - was < _PASSING_AHEAD
            )
            car.state.crowding = sum(
                crowding(
                    math.remainder(other.progress - car.progress, self.track.length),
                    (other.state.track_pos - car.state.track_pos) * self.track.half_width,
                )
                for other in self.field
                if other is not car and not other.retired
            )
