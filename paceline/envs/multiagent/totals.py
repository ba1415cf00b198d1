"""The wrapper outside all of a user's, for a game."""

from collections.abc import Sequence
from typing import Any, SupportsFloat

import gymnasium as gym

from paceline.envs.multiagent.game import OUTCOMES
from paceline.envs.outcomes import plain_step
from paceline.envs.statistics import TOTALS_KEY, Totals
from paceline.envs.totals import added_to


class PlainGameSteps(gym.Wrapper):
    """Checks the steps of a game, and sums the named numbers of each agent."""

    def __init__(self, env: gym.Env, names: Sequence[str]) -> None:
        super().__init__(env)
        self._names = names
        self._totals: dict[str, Totals] = {}

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        self._totals = {agent: Totals(dict.fromkeys(own.sums, 0.0)) for agent, own in self._totals.items()}
        return self.env.reset(**arguments)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        outcome = plain_step(self.env.step(action))
        agents = outcome[4][OUTCOMES]
        for agent, own in agents.items():
            before = self._totals.get(agent, Totals({}))
            self._totals[agent] = totals = added_to(before, self._names, own.info)
            if any(totals):
                agents[agent] = own._replace(info={**(own.info or {}), TOTALS_KEY: totals})
        return outcome
