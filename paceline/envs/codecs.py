"""Chooses the codec and the kind of vector for an environment, whether it has one agent or several."""

from collections.abc import Sequence
from typing import NamedTuple

import gymnasium as gym

from paceline.core.algorithm import Algorithm
from paceline.core.errors import UsageError
from paceline.core.settings import AUTO
from paceline.envs.actions import ActionCodec, integer_choices_for
from paceline.envs.masks import MASK_KEY, has_mask
from paceline.envs.multiagent.game import AgentSpaces
from paceline.envs.multiagent.lineup import GameCodec
from paceline.envs.multiagent.self_play import SelfPlay
from paceline.envs.multiagent.vector import LoopedGames
from paceline.envs.nested_spaces import ArraySpace, in_order_of, leaves
from paceline.envs.spaces import DEFAULT_READING, Codec, Reading
from paceline.envs.vector import LoopedEnvs

Spaces = tuple[gym.Space, gym.Space]


def arranged_like(own: Spaces, model: Spaces) -> Spaces:
    """Returns an observation space and an action space with their keys in the order of `model`'s.

    Networks know parts by their place, and environments by their keys, so this matches the two.
    """
    observed, acted = own
    if isinstance(observed, AgentSpaces) and isinstance(acted, AgentSpaces):
        agents = {
            name: arranged_like((observed[name], acted[name]), _of_agent(model, name)) for name in acted
        }
        return (
            AgentSpaces([(key, agents[key][0] if key in agents else part) for key, part in observed.items()]),
            AgentSpaces([(key, agents[key][1] if key in agents else part) for key, part in acted.items()]),
        )
    model = _of_agent(model, None)
    ordered = in_order_of(acted, model[1])
    moved = [path for path, _ in leaves(ordered)] != [path for path, _ in leaves(acted)]
    if moved and has_mask(observed) and isinstance(dict(leaves(observed)).get((MASK_KEY,)), ArraySpace):
        raise UsageError(
            f"The actions {acted} are listed in another order than the policy was trained with, and a flat "
            f"{MASK_KEY} follows their order. List them as {ordered}."
        )
    return in_order_of(observed, model[0]), ordered


def _of_agent(both: Spaces, agent: str | None) -> Spaces:
    """Returns a game's spaces for this agent, or for its first if it has no such agent."""
    observed, acted = both
    if not (isinstance(observed, AgentSpaces) and isinstance(acted, AgentSpaces)):
        return both
    name = agent if agent is not None and agent in acted.spaces else next(iter(acted))
    return observed[name], acted[name]


class CodecRules(NamedTuple):
    """The part of a run's settings that decides how an environment is encoded."""

    integer_choices: float
    policies: dict[str, str]
    opponents: str | None
    reading: Reading = DEFAULT_READING
    order: Spaces | None = None
    """The spaces whose order of keys the networks follow, or None for each environment's own."""
    self_play: bool = False

    @classmethod
    def of(cls, algo: Algorithm, leave_out: Sequence[str] = (), order: Spaces | None = None) -> "CodecRules":
        # While `precise_observations` is still automatic, sizes are reckoned in float32.
        reading = Reading(tuple(leave_out), algo.precise_observations is True, bool(algo.mask_actions))
        reading = reading._replace(critic_only=() if algo.critic_only == AUTO else tuple(algo.critic_only))
        reading = reading._replace(picks=algo.picks, saturating=bool(algo.clips_inputs))
        rules = cls(integer_choices_for(algo.action_kinds), algo.policies, algo.opponents, reading, order)
        rules = rules._replace(self_play=algo.self_play is True)
        return rules if algo.has_critic else rules.without_critic()

    def without_critic(self) -> "CodecRules":
        """Returns the rules for an observation that may lack the parts that only critics see."""
        return self._replace(reading=self.reading.without_critic())

    @property
    def actions(self) -> ActionCodec:
        """The codec of the actions in `order`, which must be one agent's."""
        assert self.order
        return self.agent_codec(*self.order).actions

    def agent_codec(self, observed: gym.Space, acted: gym.Space) -> Codec:
        """Returns the codec of one agent, whether it is alone or in a game."""
        return Codec(observed, acted, self.integer_choices, self.reading)

    def codec(self, observed: gym.Space, acted: gym.Space) -> Codec | GameCodec:
        if self.order:
            observed, acted = arranged_like((observed, acted), self.order)
        if isinstance(observed, AgentSpaces) and isinstance(acted, AgentSpaces):
            return GameCodec(
                observed,
                acted,
                self.integer_choices,
                self.policies,
                self.opponents,
                self.reading,
                self.self_play,
            )
        return self.agent_codec(observed, acted)

    def loop_over(
        self, envs: Sequence[gym.Env], costs: Sequence[str] = (), scoring: bool = False
    ) -> LoopedEnvs | LoopedGames:
        """Uses the environments' own spaces, as `env.eval_kwargs` and wrappers may change action bounds.

        `scoring` says that the episodes are an evaluation's.
        """
        codec = self.codec(envs[0].observation_space, envs[0].action_space)
        if isinstance(codec, Codec):
            return LoopedEnvs(envs, codec, costs)
        return SelfPlay(envs, codec, scoring) if self.self_play else LoopedGames(envs, codec)
