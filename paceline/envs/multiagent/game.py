"""Presents a PettingZoo game of either kind as one Gymnasium environment, so that wrappers work on it."""

import reprlib
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, NamedTuple, TypeVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from paceline.core.errors import UsageError
from paceline.envs.layers import attributes_of, layers_of
from paceline.envs.masks import MASK_KEY, flat_mask, mask_size, space_with_mask, with_mask
from paceline.envs.multiagent.aec import InTurn
from paceline.envs.nested_spaces import ArraySpace, leaves, pick
from paceline.envs.outcomes import plain_flag, plain_reward

OUTCOMES = "$outcomes"
"""The key of `info` that holds an `Outcome` for each agent that was in the game during the step."""
LATE_REWARDS = "$late_rewards"
"""The key of `info` that holds what the step paid to agents that have left the game, or have yet to join."""
STATE_KEY = "$state"
Value = TypeVar("Value")


class AgentSpaces(spaces.Dict):
    """A space for each possible agent. An observation of it holds only the agents that are present."""


class Outcome(NamedTuple):
    """What a step did to one agent."""

    reward: float
    terminated: bool
    truncated: bool
    info: object
    moves: bool
    """Whether the agent acts in the next step. One that neither moves nor has ended waits."""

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


def _five_dicts(parts: Any) -> Any:
    names = "observations", "rewards", "terminations", "truncations", "infos"
    if not isinstance(parts, tuple | list) or len(parts) != len(names):
        raise UsageError(f"A parallel environment's step should return ({', '.join(names)}).")
    for name, part in zip(names, parts, strict=True):
        if not isinstance(part, Mapping):
            raise UsageError(f"The game's step gave {name} = {reprlib.repr(part)}. Give a dict by agent.")
    return parts


class Game(gym.Env):
    """Takes an action for every possible agent, and ends when none is left. Agents are named by text.

    An agent moves when the game lists it in `agents` and observes for it. Otherwise it waits, until it is
    flagged as terminated or truncated, or until `agents` is empty.
    """

    def __init__(self, env: Any) -> None:
        if not getattr(env, "possible_agents", None):
            raise UsageError("The game has no possible_agents. List there every agent that can take part.")
        self.parallel: Any = InTurn(env) if hasattr(env, "agent_iter") else env
        self.render_mode = getattr(env, "render_mode", None)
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
        listed = list(self.parallel.agents)
        self._playing, self._left = dict.fromkeys(listed), set[Any]()
        self._asked = [i for i in listed if observations.get(i) is not None]
        if listed and not self._asked:
            raise UsageError(
                "The game's reset observed for none of its `agents`. Observe for those that move."
            )
        return self._observe({i: observations[i] for i in self._asked}, infos), {}

    def step(self, action: Mapping[str, Any]) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        parts = self.parallel.step({i: action[str(i)] for i in self._asked})
        observations, rewards, terminations, truncations, infos = _five_dicts(parts)
        listed = dict.fromkeys(self.parallel.agents)
        shown = {i: seen for i, seen in observations.items() if seen is not None}
        outcomes = {}
        for i in self._playing | listed:
            terminated = plain_flag(terminations.get(i), "terminations", i)
            truncated = plain_flag(truncations.get(i), "truncations", i)
            moves = i in listed and i in shown and not (terminated or truncated)
            if moves or i not in self._left:
                reward = plain_reward(rewards.get(i, 0.0), "rewards", i)
                outcomes[i] = Outcome(reward, terminated, truncated, infos.get(i), moves)
        self._playing = {i: None for i, outcome in outcomes.items() if not outcome.ended}
        self._left = (self._left | outcomes.keys()) - self._playing.keys()
        # A game that goes on listing an agent that has ended may well look up its action.
        self._asked = [i for i in listed if i in self._left or outcomes[i].moves]
        if over := listed.keys() <= self._left:
            cut = any(outcome.truncated for outcome in outcomes.values())
            outcomes |= {i: outcomes[i]._replace(terminated=not cut, truncated=cut) for i in self._playing}
        seen = self._observe({i: shown[i] for i in outcomes if i in shown}, infos)
        late = self._late_rewards({i: reward for i, reward in rewards.items() if i not in outcomes})
        return seen, 0.0, over, False, {OUTCOMES: self._by_name(outcomes), LATE_REWARDS: late}

    def _late_rewards(self, rewards: dict[Any, Any]) -> dict[str, float]:
        given = {i: plain_reward(reward, "rewards", i) for i, reward in rewards.items() if reward is not None}
        return self._by_name({i: reward for i, reward in given.items() if reward})

    def _by_name(self, values: dict[Any, Value]) -> dict[str, Value]:
        if unknown := [i for i in values if str(i) not in self._ids or self._ids[str(i)] != i]:
            raise UsageError(
                f"The agent {unknown[0]!r} is not among possible_agents. List every agent there."
            )
        return {str(i): value for i, value in values.items()}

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
        """Returns the outermost layer that has this attribute itself, as wrappers forward only reads."""
        layers = layers_of(self.parallel)
        holders = (layer for layer in layers if name in attributes_of(layer) or hasattr(type(layer), name))
        return next(holders, getattr(self.parallel, "unwrapped", self.parallel))

    def _first(self, seed: int) -> tuple[Any, Any]:
        outcome = self.parallel.reset(seed=seed)
        if not (isinstance(outcome, tuple) and len(outcome) == 2 and isinstance(outcome[0], Mapping)):
            raise UsageError("A parallel environment's reset should return (observations, infos).")
        return outcome

    def _space_of(self, agent: object) -> spaces.Space:
        space = self.parallel.observation_space(agent)
        acted = self.parallel.action_space(agent)
        return space_with_mask(space, acted) if str(agent) in self._masked else space

    def _observe(self, observations: dict[Any, Any], infos: Mapping[Any, Any]) -> dict[str, Any]:
        masked = {i: self._with_mask(str(i), seen, infos.get(i) or {}) for i, seen in observations.items()}
        return self._by_name(masked)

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
        assert isinstance(game, Game) and isinstance(agents, AgentSpaces)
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
