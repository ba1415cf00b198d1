"""TORCS with several learning cars, as a PettingZoo parallel environment."""

import copy
import warnings
from collections.abc import Callable
from typing import Any

from gymnasium import Space

from paceline.core.errors import RunError, UsageError
from paceline.envs.torcs.engine.backend import MAX_CARS, CarLostError
from paceline.envs.torcs.env import TorcsEnv, cut_short
from paceline.envs.torcs.episode.rules import EpisodeRules
from paceline.envs.torcs.episode.settings import parse_settings
from paceline.envs.torcs.episode.stint import TERMINAL_ENDS, StepReport

try:
    from pettingzoo import ParallelEnv
except ImportError:
    raise UsageError("Several learning cars need PettingZoo. Run: pip install pettingzoo") from None


class _SharedSimulator(TorcsEnv):
    """A `TorcsEnv` whose simulator holds several cars."""

    def __init__(self, cars: int, keywords: dict[str, Any]) -> None:
        self.cars = cars
        super().__init__(**keywords)


class TorcsRace(ParallelEnv):
    """`cars` learning cars race each other and any `opponents`. A car whose episode ends leaves the track."""

    metadata = {"name": "torcs_race_v0", **TorcsEnv.metadata}  # noqa: RUF012

    def __init__(self, cars: int = 2, **keywords: Any) -> None:
        settings = parse_settings(keywords)
        if cars is True or cars not in range(1, MAX_CARS - settings.opponents + 1):
            raise UsageError(
                f"cars must be at least 1, and at most {MAX_CARS} with the opponents, not {cars!r}."
            )
        if settings.camera or settings.coach or settings.backend != "simulator":
            raise UsageError("Several learning cars cannot have camera, coach or backend. Leave those out.")
        self._env = _SharedSimulator(
            int(cars), {"sensors": tuple(dict.fromkeys([*settings.sensors, "opponents"])), **keywords}
        )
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
        start = self._env.prepare_start(seed)
        try:
            reports = self._env.process.call(EpisodeRules.reset_all, start)
        except CarLostError as error:
            raise RunError(f"TORCS cannot start a race on {start.track}: {error}.") from None
        self.agents = list(self.possible_agents)
        self._reports, self._env.report = dict(zip(self.agents, reports, strict=True)), reports[0]
        return self._each(self._env.observation), self._each(self._env.info)

    def step(self, actions: dict[str, Any]) -> tuple[dict[str, Any], ...]:
        if missing := [name for name in self.agents if name not in actions]:
            raise UsageError(
                f"{missing[0]} is still racing, and got no action. Give one for each of `agents`."
            )
        plain = {
            self.possible_agents.index(name): self._env.plain_action(actions[name]) for name in self.agents
        }
        try:
            reports = self._env.process.call(EpisodeRules.step_all, plain)
            self._reports = {self.possible_agents[index]: reports[index] for index in plain}
        except CarLostError as error:
            warnings.warn(f"A TORCS race was cut short: {error}.", RuntimeWarning, stacklevel=2)
            self._reports = {name: cut_short(self._reports[name]) for name in self.agents}
        ends = self._each(lambda report: report[3])
        self.agents = [name for name, end in ends.items() if not end]
        terminated = {name: end in TERMINAL_ENDS for name, end in ends.items()}
        truncated = {name: bool(end) and not terminated[name] for name, end in ends.items()}
        rewards = self._each(lambda report: report[2])
        return self._each(self._env.observation), rewards, terminated, truncated, self._each(self._env.info)

    def render(self) -> Any:
        """Shows the race from behind the first car."""
        return self._env.render()

    def close(self) -> None:
        self._env.close()

    def _each(self, part: Callable[[StepReport], Any]) -> dict[str, Any]:
        return {name: part(report) for name, report in self._reports.items()}


parallel_env = TorcsRace
