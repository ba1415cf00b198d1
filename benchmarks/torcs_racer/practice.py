"""`Practice-v0`. Its vector trains among ghosts, and a single one is plain TORCS, for evaluations."""

import os
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space

from paceline.envs.torcs.ghosts import Ghosts, recording
from benchmarks.torcs_racer.scattered import ScatteredCars
from paceline.envs.torcs.engine.backend import KMH, Telemetry
from paceline.envs.torcs.engine.traffic import LANES_SIZE, RIVALS_SIZE
from paceline.envs.torcs.env import TorcsEnv
from paceline.envs.torcs.episode.stint import TERMINAL_ENDS
from paceline.envs.torcs.process.handle import SimulatorProcess

CRASH_COST = 35.0  # Without this, leaving the road would be cheaper than driving through a ghost.
EDGE_COST, EDGE_SECONDS, HALF_WIDTH = 5.0, 0.4, 6.0


def road_cost(observations: np.ndarray, crashed: np.ndarray) -> np.ndarray:
    """Returns the cost of a crash, and of heading for the edge."""
    angle, track_pos, forward, sideways = observations.T[:4]
    drift = (30 * sideways - 200 * forward * angle) / KMH
    foreseen = abs(track_pos + drift * EDGE_SECONDS / HALF_WIDTH)
    return CRASH_COST * crashed + EDGE_COST * np.clip(foreseen - 0.95, 0, 0.5)


class _Track(TorcsEnv):
    def __init__(self, cars: int, keywords: dict) -> None:
        self._count = cars
        super().__init__(**keywords)

    def _start_process(self) -> SimulatorProcess:
        os.environ["PYTHONPATH"] = str(Path(__file__).parents[2])  # The simulator process imports from here.
        return SimulatorProcess(self._install, ScatteredCars, self.settings, self._install, self._count)


class Practice(gym.vector.VectorEnv):
    """Cars that share a track, each among its own ghosts. When one's episode ends, all start again.

    The cost of a touch rises between the two `touch_costs` over the vector's first `ramp_steps`.
    """

    metadata = {"autoreset_mode": gym.vector.AutoresetMode.SAME_STEP}  # noqa: RUF012

    def __init__(self, num_envs: int, ghosts: dict, **keywords: object) -> None:
        self.num_envs, self._ghost_settings, self._steps = num_envs, ghosts, 0
        self._track = track = _Track(num_envs, keywords)
        self.single_observation_space, self.single_action_space = track.observation_space, track.action_space
        self.observation_space = batch_space(track.observation_space, num_envs)
        self.action_space = batch_space(track.action_space, num_envs)

    def reset(self, *, seed=None, options=None):
        start, settings = self._track.prepare_start(seed), self._ghost_settings
        observations, cars = self._read(self._track.process.call(ScatteredCars.start, start))
        stored = recording(settings["recordings"], start.track)
        touch_cost = float(np.interp(self._steps, [0, settings["ramp_steps"]], settings["touch_costs"]))
        self._ghosts = [Ghosts(stored, self._track.np_random, car, touch_cost) for car in cars]
        return self._haunted(observations), {}

    def step(self, actions):
        self._steps += self.num_envs
        replies = self._track.process.call(ScatteredCars.step, actions.tolist())
        observations, cars = self._read(replies)
        _, _, rewards, ends, _ = zip(*(report for report, _ in replies), strict=True)
        rewards = np.add(rewards, [ghosts.step(car) for ghosts, car in zip(self._ghosts, cars, strict=True)])
        observations, terminated = self._haunted(observations), np.array([e in TERMINAL_ENDS for e in ends])
        rewards -= road_cost(observations, terminated)
        if not any(ends):
            return observations, rewards, terminated, terminated, {}
        totals = np.array([(ghosts.passes, ghosts.touches) for ghosts in self._ghosts]).T
        final = {"passes": totals[0], "touches": totals[1], "crashes": terminated}
        final |= {f"_{key}": np.ones(self.num_envs, bool) for key in final}
        return (
            self.reset()[0],
            rewards,
            terminated,
            ~terminated,
            {"final_obs": observations, "final_info": final},
        )

    def close_extras(self, **_: object) -> None:
        self._track.close()

    def _read(self, replies: list) -> tuple[np.ndarray, list[Telemetry]]:
        observations = np.array([self._track.observation(report) for report, _ in replies])
        motions = observations[:, :4] * (1, 1, 200 / KMH, 30 / KMH)
        pairs = zip(motions.tolist(), replies, strict=True)
        return observations, [Telemetry(*motion, from_start=metres) for motion, (_, metres) in pairs]

    def _haunted(self, observations: np.ndarray) -> np.ndarray:
        observations[:, -RIVALS_SIZE - LANES_SIZE :] = [ghosts.sensors() for ghosts in self._ghosts]
        return observations


def without_ghosts(ghosts: dict, **keywords: object) -> TorcsEnv:
    return TorcsEnv(**keywords)


gym.register("Practice-v0", f"{__name__}:without_ghosts", vector_entry_point=f"{__name__}:Practice")
