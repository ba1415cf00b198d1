"""The rules of an episode: action repeat, the reward, the observation and the ways in which it ends."""

import math
from collections.abc import Sequence
from struct import Struct

from paceline.envs.torcs.engine.backend import (
    CONTROL_PERIOD,
    KMH,
    Backend,
    CarLostError,
    EpisodeStart,
    Telemetry,
)
from paceline.envs.torcs.engine.camera import CHASE, ROAD, Camera
from paceline.envs.torcs.engine.install import TorcsInstall
from paceline.envs.torcs.engine.sensors import SENSORS, SensorReader
from paceline.envs.torcs.engine.simulator import Simulator
from paceline.envs.torcs.episode.controls import CarControls, GymTorcsControls
from paceline.envs.torcs.episode.rewards import REWARDS
from paceline.envs.torcs.episode.settings import TorcsSettings
from paceline.envs.torcs.scr.client import ScrClient

TERMINAL_ENDS = frozenset({"off_track", "stuck", "backwards"})  # Other endings truncate.

_STUCK_METRES, _STUCK_STEPS = 5.0, 250  # A car is stuck if five metres take it over five seconds.

# A car's status is its distance, damage, speed, position and lap times.
CarStatus = tuple[float, float, float, tuple[float, float], tuple[float, ...]]
# A report is the unscaled sensors as float32 bytes, the camera's pixels, the reward, why the episode ended,
# and the car's status. Both are plain tuples, which are the quickest to send between processes.
StepReport = tuple[bytes, bytes | None, float, str | None, CarStatus]


class EpisodeRules:
    """Plays episodes on either back end, and reports each step to `TorcsEnv`.

    The rules run in the simulator process, so that an agent's step is one message each way however often its
    action is repeated.
    """

    def __init__(self, settings: TorcsSettings, install: TorcsInstall | None) -> None:
        """Without an `install`, the car is driven through the SCR server that the settings name."""
        self._settings = settings
        self._gym_torcs = settings.preset == "gym_torcs"
        self._reward = REWARDS[settings.reward]
        self._read_sensors = SensorReader(settings.sensors)
        self._pack = Struct(f"{sum(SENSORS[name].size for name in settings.sensors)}f").pack
        self._step_limit = round(settings.time_limit / CONTROL_PERIOD) if settings.time_limit else math.inf
        self._lap_limit = settings.laps or math.inf
        self._backend: Backend
        self._camera: Camera | None = None
        if install is None:
            self._backend = ScrClient(settings.host, settings.port, settings.timeout)
            return
        self._backend = simulator = Simulator(install, settings.car, settings.fuel)
        simulator.reset(EpisodeStart(settings.track[0]))  # A reset checks the struct layout early.
        if settings.camera or settings.render_mode:
            self._camera = Camera(simulator, CHASE if settings.render_mode else ROAD)

    def reset(self, start: EpisodeStart) -> StepReport:
        self._backend.reset(start)
        self._controls = (GymTorcsControls if self._gym_torcs else CarControls)(self._settings.control)
        self._steps = self._milestone_step = 0
        self._milestone = 0.0
        self._lap_times: tuple[float, ...] = ()
        self._lap_is_clean = True
        return self._report(0.0, None)

    def step(self, action: int | Sequence[float]) -> StepReport:
        backend, controls = self._backend, self._controls
        state = backend.state
        controls.hold(action)
        reward, end = 0.0, None
        for _ in range(self._settings.action_repeat):
            distance, damage, laps = state.distance, state.damage, state.laps
            backend.drive(*controls.command(backend))
            self._steps += 1
            seconds = self._steps * CONTROL_PERIOD
            reward += self._reward(state, state.distance - distance, state.damage > damage, seconds)
            off_track = not -1 <= state.track_pos <= 1
            self._lap_is_clean &= not off_track
            if state.laps > laps:
                self._lap_times += (state.last_lap_time,) * self._lap_is_clean
                self._lap_is_clean = not off_track
            if end := "off_track" if off_track else self._other_end(state):
                break
        return self._report(reward, end)

    def render(self) -> bytes:
        assert self._camera
        return self._camera.picture(CHASE)

    def close(self) -> None:
        self._backend.close()
        if self._camera:
            self._camera.close()

    def _other_end(self, state: Telemetry) -> str | None:
        """Returns why the episode ends while the car is on the track, or None if it goes on."""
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

    def _report(self, reward: float, end: str | None) -> StepReport:
        state = self._backend.state
        values = self._read_sensors(self._backend, self._controls.steer)
        if not math.isfinite(sum(values)):
            raise CarLostError("TORCS's physics returned NaN")
        image = self._camera.picture(ROAD) if self._camera and self._settings.camera else None
        speed = math.hypot(state.speed_x, state.speed_y)
        status = (state.distance, float(state.damage), speed, (state.x, state.y), self._lap_times)
        return self._pack(*values), image, reward, end, status
