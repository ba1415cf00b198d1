"""A vector of TORCS environments whose simulator processes step at the same time."""

import os
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array

from paceline.core.errors import UsageError
from paceline.envs.torcs.engine.backend import CONTROL_PERIOD
from paceline.envs.torcs.env import TorcsEnv
from paceline.envs.torcs.episode.fleet import can_share_a_process
from paceline.envs.torcs.episode.settings import parse_settings
from paceline.envs.torcs.episode.stint import STATUS_KEYS, StepReport
from paceline.envs.torcs.sharing import Garage, SeatedEnv


class TorcsVectorEnv(VectorEnv):
    """Behaves as a `SyncVectorEnv` of `TorcsEnv` with same-step autoreset.

    Lone cars share a simulator process for each core. Every process gets its actions before any reply is
    waited for.
    """

    metadata = {**TorcsEnv.metadata, "autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012

    def __init__(self, num_envs: int = 1, max_episode_steps: int | None = None, **keywords: Any) -> None:
        if num_envs < 1:
            raise UsageError(f"num_envs must be at least 1, not {num_envs}.")
        settings = parse_settings(keywords)
        if max_episode_steps is not None:  # `make_vec` leaves Gymnasium's time limit to a vector entry point.
            limit = max_episode_steps * settings.action_repeat * CONTROL_PERIOD
            keywords["time_limit"] = min(limit, settings.time_limit or limit)
            settings = parse_settings(keywords)
        self.envs: list[TorcsEnv] = []
        self._garages: list[Garage] = []
        if can_share_a_process(settings):
            for cars in np.array_split(range(num_envs), min(num_envs, len(os.sched_getaffinity(0)))):
                self._garages.append(garage := Garage(settings, len(cars)))
                self.envs += [SeatedEnv(garage, car, **keywords) for car in range(len(cars))]
        else:  # SCR gives each car the next port.
            self.envs = [TorcsEnv(**keywords | {"port": settings.port + index}) for index in range(num_envs)]
        first = self.envs[0]
        self.num_envs = num_envs
        self.render_mode = first.render_mode
        self.metadata = {**self.metadata, **first.metadata}
        self.single_observation_space, self.single_action_space = first.observation_space, first.action_space
        self.observation_space = batch_space(first.observation_space, num_envs)
        self.action_space = batch_space(first.action_space, num_envs)

    def reset(
        self, *, seed: int | list[int | None] | None = None, options: dict | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if options:
            raise UsageError(f"TORCS takes no reset options. Leave out {', '.join(options)}.")
        if not isinstance(seed, list):
            seed = [None if seed is None else int(seed) + index for index in range(self.num_envs)]
        for env, env_seed in zip(self.envs, seed, strict=True):
            env.begin_reset(env_seed)
        self._send()
        reports = [env.finish_reset()[0] for env in self.envs]
        return self._observations(reports), self._infos(reports)

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        envs = self.envs
        # All actions are checked before any is sent, so that a bad one leaves no simulator a step ahead.
        plain = [env.plain_action(action) for env, action in zip(envs, actions, strict=True)]
        for env, action in zip(envs, plain, strict=True):
            env.begin_step(action)
        self._send()
        reports = [env.finish_step() for env in envs]

        rewards = np.array([reward for _, _, reward, _, _ in reports])
        terminated, truncated = np.zeros(self.num_envs, bool), np.zeros(self.num_envs, bool)
        finals: dict[str, Any] = {}
        ended = [index for index, (_, _, _, end, _) in enumerate(reports) if end]
        for index in ended:
            envs[index].begin_reset()
        self._send()
        for index in ended:
            last, _, terminated[index], truncated[index], info = envs[index].outcome(reports[index])
            self._add_info(finals, {"final_obs": last, "final_info": info}, index)
            (reports[index],) = envs[index].finish_reset()
        return self._observations(reports), rewards, terminated, truncated, self._infos(reports) | finals

    def render(self) -> tuple[Any, ...]:
        return tuple(env.render() for env in self.envs)

    def close_extras(self, **_: object) -> None:
        for env in self.envs:
            env.close()

    def _send(self) -> None:
        for garage in self._garages:
            garage.send()

    def _observations(self, reports: list[StepReport]) -> Any:
        if not self.envs[0].settings.camera:
            rows = b"".join([readings for readings, _, _, _, _ in reports])
            return np.frombuffer(rows, np.float32).reshape(self.num_envs, -1) * self.envs[0].scales
        space = self.single_observation_space
        each = [self.envs[0].observation(report) for report in reports]
        batch: Any = create_empty_array(space, self.num_envs)
        return concatenate(space, each, batch)

    def _infos(self, reports: list[StepReport]) -> dict[str, Any]:
        """Returns the batched infos that `_add_info` would build, at a fraction of its cost."""
        columns = zip(*(status for _, _, _, _, status in reports), strict=True)
        everyone, infos = np.ones(self.num_envs, bool), {}
        for key, column in zip(STATUS_KEYS, columns, strict=True):
            is_number = not isinstance(column[0], tuple)
            infos[key] = np.array(column) if is_number else np.fromiter(column, object, self.num_envs)
            infos[f"_{key}"] = everyone
        return infos
