"""Presents a PettingZoo parallel environment as one Gymnasium environment, so that wrappers work on it."""

from collections.abc import Callable, Mapping
from functools import wraps
from statistics import fmean
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from paceline.core.errors import UsageError
from paceline.envs.nested_spaces import ArraySpace, leaves, pick
from paceline.envs.spaces import MASK_KEY
from paceline.envs.statistics import OWN_KEY, statistics_in

OUTCOMES = "$outcomes"
"""The key of `info` that holds an `Outcome` for each agent that the step concerned."""
STATE_KEY = "$state"


class AgentSpaces(spaces.Dict):
    """A space for each possible agent. An observation of it holds only the agents that are present."""


class Outcome(NamedTuple):
    """What a step did to one agent."""

    reward: float
    terminated: bool
    truncated: bool


def adapting(creator: Callable[..., Any]) -> Callable[..., gym.Env]:
    """Returns a factory that puts a `Game` around whatever multi-agent environment `creator` makes."""

    @wraps(creator, updated=())
    def make(**kwargs: Any) -> gym.Env:
        env = creator(**kwargs)
        return (
            env if isinstance(env, gym.Env) or not callable(getattr(env, "action_space", None)) else Game(env)
        )

    return make


class Game(gym.Env):
    """Takes an action for every possible agent, and ends when none is left. Agents are named by text."""

    def __init__(self, env: Any) -> None:
        if hasattr(env, "agent_iter") or not getattr(env, "possible_agents", None):
            raise UsageError(
                "A multi-agent environment must be a PettingZoo parallel one that lists its possible_agents. "
                "Name its parallel_env, or convert it with pettingzoo.utils.aec_to_parallel."
            )
        self.parallel, self.render_mode = env, getattr(env, "render_mode", None)
        self.metadata = {"render_modes": [], **getattr(env, "metadata", {})}
        self._ids = {str(agent): agent for agent in env.possible_agents}
        self.action_space = AgentSpaces([(name, env.action_space(i)) for name, i in self._ids.items()])
        infos = self._first(seed=0)[1]
        self._masks_in_info = any(isinstance(info, Mapping) and MASK_KEY in info for info in infos.values())
        self.observation_space = AgentSpaces([(name, self._space_of(i)) for name, i in self._ids.items()])

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        # Every episode is seeded from `np_random`, so that a resume can play it again.
        observations, infos = self._first(int(self.np_random.integers(2**31)))
        self._stats: dict[str, dict[str, float]] = {}
        return self._observe({i: observations[i] for i in self.parallel.agents}, infos), {}

    def step(self, action: Mapping[str, Any]) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        acting = list(self.parallel.agents)
        observations, rewards, terminations, truncations, infos = self.parallel.step(
            {i: action[str(i)] for i in acting}
        )
        present, outcomes = set(self.parallel.agents), {}
        for i in dict.fromkeys([*acting, *self.parallel.agents]):
            truncated = bool(truncations.get(i))
            terminated = bool(terminations.get(i)) or not (truncated or i in present)
            outcomes[str(i)] = Outcome(float(np.asarray(rewards.get(i, 0)).item()), terminated, truncated)
            if terminated or truncated:
                self._stats[str(i)] = statistics_in(infos.get(i)).numbers
        over = all(outcome.terminated or outcome.truncated for outcome in outcomes.values())
        seen = self._observe(
            {i: seen for i, seen in observations.items() if str(i) in outcomes or i in present}, infos
        )
        info = {OUTCOMES: outcomes} | ({OWN_KEY: self._mean_stats()} if over else {})
        return seen, 0.0, over, False, info

    def render(self) -> Any:
        return self.parallel.render()

    def close(self) -> None:
        self.parallel.close()

    def has_wrapper_attr(self, name: str) -> bool:
        return hasattr(self.parallel.unwrapped, name)

    def get_wrapper_attr(self, name: str) -> Any:
        return getattr(self.parallel.unwrapped, name)

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        if found := force or self.has_wrapper_attr(name):
            setattr(self.parallel.unwrapped, name, value)
        return found

    def _first(self, seed: int) -> tuple[Any, Any]:
        outcome = self.parallel.reset(seed=seed)
        if not (isinstance(outcome, tuple) and len(outcome) == 2):
            raise UsageError("A parallel environment's reset should return (observations, infos).")
        return outcome

    def _space_of(self, agent: object) -> spaces.Space:
        space = self.parallel.observation_space(agent)
        if not self._masks_in_info:
            return space
        parts = space.spaces if isinstance(space, spaces.Dict) else {"observation": space}
        return spaces.Dict(
            {**parts, MASK_KEY: spaces.MultiBinary(spaces.flatdim(self.parallel.action_space(agent)))}
        )

    def _observe(self, observations: dict[Any, Any], infos: Mapping[Any, Any]) -> dict[str, Any]:
        if unknown := [agent for agent in observations if str(agent) not in self._ids]:
            raise UsageError(
                f"The agent {unknown[0]!r} is not among possible_agents. List every agent there."
            )
        if not self._masks_in_info:
            return {str(agent): seen for agent, seen in observations.items()}
        masked = {}
        for agent, seen in observations.items():
            everything = np.ones(spaces.flatdim(self.parallel.action_space(agent)))
            mask = np.hstack(infos.get(agent, {}).get(MASK_KEY, everything)).astype(np.int8)
            masked[str(agent)] = {
                **(seen if isinstance(seen, Mapping) else {"observation": seen}),
                MASK_KEY: mask,
            }
        return masked

    def _mean_stats(self) -> dict[str, float]:
        names = dict.fromkeys(name for stats in self._stats.values() for name in stats)
        return {name: fmean(stats[name] for stats in self._stats.values() if name in stats) for name in names}


class WithGameState(gym.ObservationWrapper):
    """Adds the game's `state()` to its observation, or else all the agents' observations side by side."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        game, agents = env.unwrapped, env.observation_space
        if not (isinstance(game, Game) and isinstance(agents, AgentSpaces)):
            raise UsageError("algo.central_critic needs a multi-agent environment. Set it to false.")
        self._game, self._agents = game, agents
        self._state_space = getattr(game.parallel, "state_space", None)
        size = len(self.observation(env.reset(seed=0)[0])[STATE_KEY])
        self.observation_space = AgentSpaces(
            [*agents.items(), (STATE_KEY, spaces.Box(-np.inf, np.inf, (size,)))]
        )

    def observation(self, observation: Any) -> Any:
        if self._state_space is not None:
            parts: list[Any] = [spaces.flatten(self._state_space, self._game.parallel.state())]
        else:
            parts = [
                spaces.flatten(leaf, pick(observation[name], path))
                if name in observation
                else np.zeros(spaces.flatdim(leaf))
                for name, space in self._agents.items()
                for path, leaf in leaves(space)
                if isinstance(leaf, ArraySpace)
            ]
        return {**observation, STATE_KEY: np.concatenate(parts, dtype=np.float32, casting="unsafe")}
