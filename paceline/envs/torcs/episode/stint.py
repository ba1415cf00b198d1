"""One car's episode: its controls, its reward, its laps, its observation and the ways in which it ends."""

import math
from struct import Struct

from paceline.envs.torcs.engine.backend import CONTROL_PERIOD, KMH, CarLostError, Telemetry
from paceline.envs.torcs.engine.car import SimulatedCar
from paceline.envs.torcs.engine.sensors import SENSORS
from paceline.envs.torcs.episode.controls import Action, CarControls, GymTorcsControls, Vehicle
from paceline.envs.torcs.episode.mirror import reflection
from paceline.envs.torcs.episode.rewards import ENDING_COSTS, REWARDS
from paceline.envs.torcs.episode.settings import TorcsSettings

TERMINAL_ENDS = frozenset({"off_track", "stuck", "backwards"})  # Other endings truncate.

_STUCK_METRES, _STUCK_STEPS = 5.0, 250  # A car is stuck if five metres take it over five seconds.
_CONTACT_STEPS = 25  # Touches within half a second count as one contact.

STATUS_KEYS = "distance", "damage", "speed", "position", "lap_times", "clean_lap_times", "place", "contacts"
CarStatus = tuple[float, float, float, tuple[float, float], tuple[float, ...], tuple[float, ...], int, int]
# A report is the unscaled sensors as float32 bytes, the camera's pixels, the reward, why the episode ended,
# and the car's status. Both are plain tuples, which are the quickest to send between processes.
StepReport = tuple[bytes, bytes | None, float, str | None, CarStatus]


class Stint:
    """Follows one car from its start to the end of its episode, in a race of `field` cars."""

    def __init__(self, settings: TorcsSettings, car: Vehicle, field: int) -> None:
        self._car, self._field, self._gym_torcs = car, field, settings.preset == "gym_torcs"
        self.controls = (GymTorcsControls if self._gym_torcs else CarControls)(settings.control)
        self._reward_for, self._ending_cost = REWARDS[settings.reward], ENDING_COSTS.get(settings.reward, 0)
        self._widest = 1 + settings.run_off / car.state.half_width
        self._reflection, self._mirrored = reflection(settings.sensors) if settings.mirror else None, False
        self._sensors = [(name, SENSORS[name].field) for name in settings.sensors]
        self._pack = Struct(f"{sum(SENSORS[name].size for name in settings.sensors)}f").pack
        self._step_limit = round(settings.time_limit / CONTROL_PERIOD) if settings.time_limit else math.inf
        self._lap_limit = settings.laps or math.inf
        self._steps = self._milestone_step = self._contacts = 0
        self._milestone = self._reward = 0.0
        self._end: str | None = None
        self._touched_at = -_CONTACT_STEPS
        self._lap_times: tuple[float, ...] = ()
        self._clean_lap_times: tuple[float, ...] = ()
        self._on_road, self._damage_at_line = True, car.state.damage

    def hold(self, action: Action) -> None:
        self.controls.hold(action, self._mirrored)
        self._reward, self._end = 0.0, None

    def command(self) -> None:
        """Works the controls for the next control step."""
        car, state = self._car, self._car.state
        self._before = state.distance, state.damage, state.laps, state.lap_time
        car.command(*self.controls.command(car))

    def judge(self) -> str | None:
        """Scores the control step that has passed, and returns why the episode ends, if it does."""
        state, (distance, damage, laps, lap_time) = self._car.state, self._before
        self._steps += 1
        seconds = self._steps * CONTROL_PERIOD
        self._reward += self._reward_for(state, state.distance - distance, state.damage > damage, seconds)
        off_track = not -1 <= state.track_pos <= 1
        self._on_road &= not off_track
        if state.laps > laps:
            self._lap_times += (state.last_lap_time,) * self._on_road
            undamaged = state.damage == self._damage_at_line
            self._clean_lap_times += (state.last_lap_time,) * (self._on_road and undamaged)
            self._on_road = not off_track
        if state.laps > laps or state.lap_time < lap_time:  # After a start off the grid, no lap ends here.
            self._damage_at_line = state.damage
        if state.touching:
            self._count_touch()
        self._end = "off_track" if abs(state.track_pos) > self._widest else self._other_end(state)
        if self._end in TERMINAL_ENDS:
            self._reward -= self._ending_cost
        return self._end

    def meet_ghosts(self, reward: float, touching: bool) -> None:
        self._reward += reward
        if touching:
            self._count_touch()

    def report(self, image: bytes | None) -> StepReport:
        state, values = self._car.state, []
        for name, field in self._sensors:  # `TorcsEnv` scales these, since it has NumPy.
            if field:
                values.append(getattr(state, field))
            else:
                values += [self.controls.steer] if name == "lastSteer" else self._car.read(name)
        if not math.isfinite(sum(values)):
            raise CarLostError("TORCS's physics returned NaN")
        if self._reflection and isinstance(self._car, SimulatedCar):
            self._mirrored = self._car.turns_right_next()
            values = [sign * values[index] for index, sign in self._reflection] if self._mirrored else values
        place = max(self._field, state.place) if self._end in TERMINAL_ENDS else state.place
        status = (
            state.distance, float(state.damage), math.hypot(state.speed_x, state.speed_y), (state.x, state.y),
            self._lap_times, self._clean_lap_times, place, self._contacts,
        )  # fmt: skip
        return self._pack(*values), image, self._reward, self._end, status

    def _count_touch(self) -> None:
        self._contacts += self._steps - self._touched_at >= _CONTACT_STEPS
        self._touched_at = self._steps

    def _other_end(self, state: Telemetry) -> str | None:
        """Returns why the episode ends while the car is within bounds, or None if it goes on."""
        if self._gym_torcs:
            facing = math.cos(state.angle)
            if facing < 0:
                return "backwards"
            if self._steps > 500 and state.speed_x * KMH * facing < 5:
                return "stuck"
        elif state.distance > self._milestone + _STUCK_METRES:
            self._milestone, self._milestone_step = state.distance, self._steps
        elif self._steps - self._milestone_step >= _STUCK_STEPS:
            return "stuck"
        if state.laps >= self._lap_limit:
            return "laps"
        return "time_limit" if self._steps >= self._step_limit else None
