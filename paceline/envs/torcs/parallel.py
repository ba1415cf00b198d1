"""TORCS with several learning cars, as a PettingZoo parallel environment."""

import copy
import warnings
from typing import Any

from gymnasium import Space

from paceline.core.errors import UsageError
from paceline.envs.torcs.engine.backend import MAX_CARS, CarLostError
from paceline.envs.torcs.env import TorcsEnv, cut_short
from paceline.envs.torcs.episode.rules import EpisodeRules
from paceline.envs.torcs.episode.settings import parse_settings

try:
    from pettingzoo import ParallelEnv
except ImportError:
    raise UsageError("Several learning cars need PettingZoo. Run: pip install pettingzoo") from None


class TorcsRace(ParallelEnv):
    """`cars` learning cars race each other and any `opponents`. A car whose episode ends leaves the track."""

    metadata = {"name": "torcs_race_v0", **TorcsEnv.metadata}  # noqa: RUF012

    def __init__(self, cars: int = 2, **keywords: Any) -> None:
        settings = parse_settings(keywords)
        if cars is True or cars not in range(1, MAX_CARS - settings.opponents + 1):
            raise UsageError(
                f"cars must be at least 1, and at most {MAX_CARS} with the opponents, not {cars!r}."
            )
        if settings.camera or settings.coach or settings.ghosts or settings.backend != "simulator":
            raise UsageError(
                "Several learning cars cannot have camera, coach, ghosts or backend. Leave those out."
            )
        sensors = tuple(dict.fromkeys([*settings.sensors, "opponents"]))
        self._env = TorcsEnv(int(cars), **{"sensors": sensors} | keywords)
        self.possible_agents = [f"car_{index}" for index in range(int(cars))]
        self.agents: list[str] = []
        self.render_mode, self.metadata = settings.render_mode, self.metadata | self._env.metadata
        # Each agent needs spaces of its own, so that they can be seeded apart.
        self._spaces = {
            name: copy.deepcopy((self._env.observation_space, self._env.action_space))
            for name in self.possible_agents
        }

    def observation_space(self, agent: str) -> Space:
        return self._spaces[agent][0]

    def action_space(self, agent: str) -> Space:
        return self._spaces[agent][1]

    def reset(
        self, seed: int | None = None, options: dict | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        self._env.begin_reset(seed)
        self.agents, self._reports = list(self.possible_agents), dict(enumerate(self._env.finish_reset()))
        observations, *_, infos = self._outcomes()
        return observations, infos

    def step(self, actions: dict[str, Any]) -> tuple[dict[str, Any], ...]:
        if missing := [name for name in self.agents if name not in actions]:
            raise UsageError(
                f"{missing[0]} is still racing, and got no action. Give one for each of `agents`."
            )
        racing = {self.possible_agents.index(name): actions[name] for name in self.agents}
        plain = {car: self._env.plain_action(action) for car, action in racing.items()}
        try:
            self._reports = self._env.process.call(EpisodeRules.step_all, plain)
        except CarLostError as error:
            warnings.warn(f"A TORCS race was cut short: {error}.", RuntimeWarning, stacklevel=2)
            self._reports = {car: cut_short(self._reports[car]) for car in racing}
        _, _, terminated, truncated, _ = outcomes = self._outcomes()
        self.agents = [name for name in self.agents if not (terminated[name] or truncated[name])]
        return outcomes

    def render(self) -> Any:
        """Shows the race from behind the first car."""
        return self._env.render()

    def close(self) -> None:
        self._env.close()

    def _outcomes(self) -> tuple[dict[str, Any], ...]:
        """Returns the five parts of the latest step, each by agent."""
        each = {
            self.possible_agents[car]: self._env.outcome(self._reports[car]) for car in sorted(self._reports)
        }
        return tuple({name: outcome[part] for name, outcome in each.items()} for part in range(5))


parallel_env = TorcsRace
