"""`paceline/Torcs-v0`, the Gymnasium interface to a car that runs in a simulator process."""

import math
import warnings
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from paceline.core.errors import RunError, UsageError
from paceline.envs.torcs.engine.backend import (
    CAMERA_SIZE,
    CONTROL_PERIOD,
    VIDEO_SIZE,
    CarLostError,
    EpisodeStart,
)
from paceline.envs.torcs.engine.install import find_install
from paceline.envs.torcs.engine.sensors import GYM_TORCS_UNITS, SENSORS
from paceline.envs.torcs.episode.controls import AXES, DISCRETE_ACTIONS, Action
from paceline.envs.torcs.episode.rules import EpisodeRules
from paceline.envs.torcs.episode.settings import TorcsSettings, parse_settings
from paceline.envs.torcs.episode.stint import STATUS_KEYS, TERMINAL_ENDS, StepReport
from paceline.envs.torcs.practice import draw_practice
from paceline.envs.torcs.process.handle import Host, SimulatorLostError, SimulatorProcess


class TorcsEnv(gym.Env):
    """One car on the real TORCS. `TorcsSettings` lists the keyword arguments and docs/torcs.md explains them.

    `reset` and `step` each have a `begin_` and a `finish_` half, so that the simulators of a vector can work
    at the same time.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, cars: int = 1, /, **keywords: object) -> None:
        """The simulator holds this many `cars` beside the robots. Only `TorcsRace` has more than one."""
        self._cars = cars
        self.settings = settings = parse_settings(keywords)
        self.render_mode = settings.render_mode
        self.metadata = {**self.metadata, "render_fps": 1 / (CONTROL_PERIOD * settings.action_repeat)}
        self.scales = _scales(settings)
        self.observation_space = _observation_space(len(self.scales), settings.camera)
        self.action_space = _action_space(settings)
        self._action_size = len(AXES.get(settings.control, ()))
        self._install = None
        if settings.backend == "simulator":
            self._install = find_install()
            self._install.check_names(settings.track, settings.car)
        self._track: str | None = None
        self._report: StepReport | None = None
        self.process = self._start_process()

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict[str, Any]]:
        self.begin_reset(seed)
        (report,) = self.finish_reset()
        return self.observation(report), self.info(report)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.begin_step(self.plain_action(action))
        return self.outcome(self.finish_step())

    def render(self) -> np.ndarray | None:
        if self.render_mode is None:
            return None
        if self._report is None:
            raise gym.error.ResetNeeded("Call reset() before render().")
        try:
            return _image(self.process.call(EpisodeRules.render), VIDEO_SIZE)
        except CarLostError:  # The next step reports the fault, and a video can go on with a black frame.
            return np.zeros((*VIDEO_SIZE[::-1], 3), np.uint8)

    def close(self) -> None:
        self.process.close()

    def coach_action(self) -> Any:
        """Returns the action that the robot named by `coach` would take now."""
        if not self.settings.coach:
            raise UsageError("This environment has no coach. Make it with one, such as coach='bt'.")
        action = self.process.call(EpisodeRules.coach_action)
        return action if isinstance(action, int) else np.array(action, np.float32)

    def begin_reset(self, seed: int | None = None) -> None:
        """Draws where the next episode starts, and sends that to a simulator process that is ready for it."""
        super().reset(seed=seed)
        settings, random = self.settings, self.np_random
        start = EpisodeStart(settings.track[random.integers(len(settings.track))])
        if settings.start != "standing":
            place, side, speed = random.random(3).tolist()
            start = EpisodeStart(start.track, place, side - 0.5, speed * (settings.start == "rolling"))
        if settings.opponents or self._cars > 1:
            order = [*self._cars + random.permutation(settings.opponents), *random.permutation(self._cars)]
            start = start._replace(order=tuple(map(int, order)))
        start, self._haunting = draw_practice(settings, start, random) if settings.ghosts else (start, None)
        new_scene = (settings.camera or self.render_mode) and self._track not in (None, start.track)
        if new_scene or not self.process.usable:
            self.process.close()
            self.process = self._start_process()
        self._start, self._track = start, start.track
        self._await_reports = self.process.begin_call(EpisodeRules.reset, start, self._haunting)

    def finish_reset(self) -> list[StepReport]:
        """Returns a report for each car."""
        try:
            try:
                reports = self._await_reports()
            except SimulatorLostError as error:
                warnings.warn(f"Restarting TORCS: {error}.", RuntimeWarning, stacklevel=2)
                self.process = self._start_process()
                reports = self.process.call(EpisodeRules.reset, self._start, self._haunting)
        except CarLostError as error:
            raise RunError(f"TORCS cannot start an episode on {self._start.track}: {error}.") from None
        self._report = reports[0]
        return reports

    def plain_action(self, action: Any) -> Action:
        """Checks an action and returns it in Python's own types, since the simulator process has no NumPy.

        The simulator process clips each axis to its range.
        """
        try:
            usual = type(action) is np.ndarray and action.ndim == 1 and action.dtype.kind == "f"
            values = (action if usual else np.asarray(action, np.float64).ravel()).tolist()
        except (TypeError, ValueError):
            values = []
        if self._action_size:
            if len(values) == self._action_size and math.isfinite(sum(values)):
                return values
        elif len(values) == 1 and values[0] in range(len(DISCRETE_ACTIONS)):
            return int(values[0])
        raise UsageError(f"{action!r} is not an action. Give a finite one from {self.action_space}.")

    def begin_step(self, action: Action) -> None:
        if self._report is None:
            raise gym.error.ResetNeeded("Call reset() before step().")
        self._await_report = self.process.begin_call(EpisodeRules.step, action)

    def finish_step(self) -> StepReport:
        assert self._report
        try:
            self._report = self._await_report()
        except CarLostError as error:
            warnings.warn(f"A TORCS episode was cut short: {error}.", RuntimeWarning, stacklevel=2)
            self._report = cut_short(self._report)
        return self._report

    def outcome(self, report: StepReport) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        _, _, reward, end, _ = report
        terminated = end in TERMINAL_ENDS
        return self.observation(report), reward, terminated, bool(end) and not terminated, self.info(report)

    def observation(self, report: StepReport) -> Any:
        readings, pixels, _, _, _ = report
        sensors = np.frombuffer(readings, np.float32) * self.scales
        if pixels is None:
            return sensors
        image = _image(pixels, CAMERA_SIZE)
        return {"camera": image, "sensors": sensors} if sensors.size else image

    def info(self, report: StepReport) -> dict[str, Any]:
        _, _, _, end, status = report
        info: dict[str, Any] = dict(zip(STATUS_KEYS, status, strict=True))
        if end:
            info.update(episode_stats=episode_stats(info), end=end)
        return info

    def _start_process(self) -> Host[EpisodeRules]:
        install, settings, timeout = self._install, self.settings, self.settings.process_timeout
        # A coach reads memory that it never set, so its actions would vary with what was left there.
        zeroed = bool(settings.coach)
        return SimulatorProcess(
            install, EpisodeRules, settings, install, self._cars, timeout=timeout, zeroed_heap=zeroed
        )


def cut_short(last: StepReport) -> StepReport:
    """Returns the report of a step that the simulator failed in, which repeats the `last` observation."""
    sensors, pixels, _, _, status = last
    return sensors, pixels, 0.0, "fault", status


def episode_stats(info: dict[str, Any]) -> dict[str, float]:
    """Returns an episode's statistics from the `info` of its last step."""
    laps = info["lap_times"]
    stats = {"distance": info["distance"], "damage": info["damage"], "laps": float(len(laps))}
    return {**stats, "best_lap_time": min(laps)} if laps else stats


def _image(pixels: bytes, size: tuple[int, int]) -> np.ndarray:
    """Returns OpenGL's pixels, whose rows run from the bottom up, as an upright image."""
    width, height = size
    return np.frombuffer(pixels, np.uint8).reshape(height, width, 3)[::-1].copy()


def _scales(settings: TorcsSettings) -> np.ndarray:
    """Returns the factor by which each of a report's readings is observed."""
    units = GYM_TORCS_UNITS if settings.preset == "gym_torcs" else {}
    factors = [SENSORS[name].to_scr / units.get(name, SENSORS[name].unit) for name in settings.sensors]
    return np.repeat(np.array(factors, np.float32), [SENSORS[name].size for name in settings.sensors])


def _observation_space(size: int, has_camera: bool) -> spaces.Space:
    sensors = spaces.Box(-np.inf, np.inf, (size,), np.float32)
    if not has_camera:
        return sensors
    camera = spaces.Box(0, 255, (*CAMERA_SIZE[::-1], 3), np.uint8)
    return spaces.Dict(camera=camera, sensors=sensors) if size else camera


def _action_space(settings: TorcsSettings) -> spaces.Space:
    if settings.control == "discrete":
        return spaces.Discrete(len(DISCRETE_ACTIONS))
    low, high = np.array(AXES[settings.control], np.float32).T
    return spaces.Box(low, high)
