"""Presents a PettingZoo parallel environment as one Gymnasium environment, so that wrappers work on it."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from paceline.core.errors import UsageError
from paceline.envs.layers import attributes_of, layers_of
from paceline.envs.masks import MASK_KEY, flat_mask, mask_size, space_with_mask, with_mask
from paceline.envs.nested_spaces import ArraySpace, leaves, pick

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
    info: object

    @property
    def ended(self) -> bool:
        return self.terminated or self.truncated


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
        masked = any(isinstance(info, Mapping) and MASK_KEY in info for info in infos.values())
        self._masked = {name for name, space in self.action_space.items() if masked and mask_size(space)}
        self.observation_space = AgentSpaces([(name, self._space_of(i)) for name, i in self._ids.items()])

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        # Every episode is seeded from `np_random`, so that a resume can play it again.
        observations, infos = self._first(int(self.np_random.integers(2**31)))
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
            reward = float(np.asarray(rewards.get(i, 0)).item())
            outcomes[str(i)] = Outcome(reward, terminated, truncated, infos.get(i))
        seen = self._observe({i: seen for i, seen in observations.items() if str(i) in outcomes}, infos)
        return seen, 0.0, all(outcome.ended for outcome in outcomes.values()), False, {OUTCOMES: outcomes}

    def render(self) -> Any:
        return self.parallel.render()

    def close(self) -> None:
        self.parallel.close()

    def has_wrapper_attr(self, name: str) -> bool:
        return hasattr(self._holder_of(name), name)

    def get_wrapper_attr(self, name: str) -> Any:
        return getattr(self._holder_of(name), name)

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        if found := force or self.has_wrapper_attr(name):
            setattr(self._holder_of(name), name, value)
        return found

    def _holder_of(self, name: str) -> object:
        """Returns the outermost layer that has this attribute itself. PettingZoo's wrappers forward reads."""
        layers = layers_of(self.parallel)
        holders = (layer for layer in layers if name in attributes_of(layer) or hasattr(type(layer), name))
        return next(holders, getattr(self.parallel, "unwrapped", self.parallel))

    def _first(self, seed: int) -> tuple[Any, Any]:
        outcome = self.parallel.reset(seed=seed)
        if not (isinstance(outcome, tuple) and len(outcome) == 2):
            raise UsageError("A parallel environment's reset should return (observations, infos).")
        return outcome

    def _space_of(self, agent: object) -> spaces.Space:
        space = self.parallel.observation_space(agent)
        acted = self.parallel.action_space(agent)
        return space_with_mask(space, acted) if str(agent) in self._masked else space

    def _observe(self, observations: dict[Any, Any], infos: Mapping[Any, Any]) -> dict[str, Any]:
        if unknown := [agent for agent in observations if str(agent) not in self._ids]:
            raise UsageError(
                f"The agent {unknown[0]!r} is not among possible_agents. List every agent there."
            )
        return {str(i): self._with_mask(str(i), seen, infos.get(i) or {}) for i, seen in observations.items()}

    def _with_mask(self, agent: str, seen: Any, info: Mapping[str, Any]) -> Any:
        mask = info.get(MASK_KEY)
        if agent in self._masked:
            own = seen.get(MASK_KEY) if isinstance(seen, Mapping) else None
            acted = pick(self.action_space, (agent,))
            return with_mask(seen, flat_mask(acted, own if mask is None else mask))
        if mask is not None and not self._masked and not (isinstance(seen, Mapping) and MASK_KEY in seen):
            raise UsageError(
                f"The infos of step hold an {MASK_KEY}, and those of reset do not. Give it in both."
            )
        return seen


class WithGameState(gym.ObservationWrapper):
    """Adds the game's `state()` to its observation, or else all the agents' observations side by side."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        game, agents = env.unwrapped, env.observation_space
        if not (isinstance(game, Game) and isinstance(agents, AgentSpaces)):
            raise UsageError("algo.central_critic needs a multi-agent environment. Set it to false.")
        self._game, self._agents = game, agents
        declared = getattr(game.parallel, "state_space", None)
        self._state_space = declared() if callable(declared) else declared
        state = self._game_state(env.reset(seed=0)[0])
        # A clock or a count keeps its precision until it has been centred.
        is_wide = any(np.result_type(np.float32, box.dtype) == np.float64 for box in self._boxes())
        self._dtype = np.float64 if is_wide else np.float32
        self.observation_space = AgentSpaces(
            [*agents.items(), (STATE_KEY, spaces.Box(-np.inf, np.inf, state.shape, self._dtype))]
        )

    def _boxes(self) -> list[spaces.Box]:
        sources = self._agents.values() if self._state_space is None else [self._state_space]
        return [leaf for space in sources for _, leaf in leaves(space) if isinstance(leaf, spaces.Box)]

    def observation(self, observation: Any) -> Any:
        return {**observation, STATE_KEY: self._game_state(observation).astype(self._dtype)}

    def _game_state(self, observation: Any) -> np.ndarray:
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
        return np.concatenate(parts)
