"""Presents a PettingZoo AEC game as a parallel one, in each step of which one agent moves."""

from collections.abc import Mapping
from typing import Any

from paceline.core.errors import UsageError

CHECKS = ("OrderEnforcingWrapper", "AssertOutOfBoundsWrapper")
"""PettingZoo's wrappers that only look for mistakes which Paceline does not make."""


def _without(game: Any, *wrappers: str) -> Any:
    """Takes these wrappers of PettingZoo's off the outside. Each would slow every read of an attribute."""
    while type(game).__name__ in wrappers and type(game).__module__.startswith("pettingzoo."):
        game = game.env
    return game


class InTurn:
    """Observes only for the agent that moves next, and for those that are truncated."""

    def __init__(self, game: Any) -> None:
        self.aec_env = _without(game, *CHECKS)
        self._table = _without(self.aec_env, "TerminateIllegalWrapper")
        """The layer from which agents, rewards and flags are read."""
        self.agents: list[Any] = []

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "aec_env":
            raise AttributeError(name)
        return getattr(self.aec_env, name)

    def reset(self, seed: int | None = None) -> tuple[dict[Any, Any], dict[Any, Any]]:
        self.aec_env.reset(seed=seed)
        table = self._table
        return self._next_turn(table.terminations, table.truncations), dict(table.infos)

    def step(self, actions: Mapping[Any, Any]) -> tuple[dict[Any, Any], ...]:
        game, table = self.aec_env, self._table
        game.step(actions[table.agent_selection])
        # The turn of an agent that has ended takes it out of these dicts, and clears the rewards.
        rewards, terminations, truncations, infos = map(
            dict, (table.rewards, table.terminations, table.truncations, table.infos)
        )
        last = {i: game.observe(i) for i, is_cut in truncations.items() if is_cut and i in self.agents}
        observations = last | self._next_turn(terminations, truncations)
        return observations, rewards, terminations, truncations, infos | table.infos

    def _next_turn(self, terminations: Mapping[Any, Any], truncations: Mapping[Any, Any]) -> dict[Any, Any]:
        """Passes over the turns of agents that have ended, and returns the observation of the next mover."""
        game, table = self.aec_env, self._table
        self.agents = [i for i in table.agents if not (terminations.get(i) or truncations.get(i))]
        if not self.agents:
            return {}
        for _ in range(len(table.agents)):
            if (mover := table.agent_selection) in self.agents:
                return {mover: game.observe(mover)}
            game.step(None)
        raise UsageError(
            f"The game keeps selecting {mover!r}, which has ended. Begin its step with "
            "`self._was_dead_step(action)` for such an agent, as PettingZoo's API asks."
        )
