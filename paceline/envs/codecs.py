"""Chooses the codec and the kind of vector for an environment, whether it has one agent or several."""

from collections.abc import Sequence
from typing import NamedTuple

import gymnasium as gym

from paceline.core.algorithm import Algorithm
from paceline.core.errors import UsageError
from paceline.envs.actions import integer_choices_for
from paceline.envs.multiagent.game import AgentSpaces
from paceline.envs.multiagent.lineup import GameCodec
from paceline.envs.multiagent.vector import LoopedGames
from paceline.envs.spaces import Codec
from paceline.envs.vector import LoopedEnvs


class CodecRules(NamedTuple):
    """The part of an algorithm's settings that decides how an environment is encoded."""

    integer_choices: float
    policies: dict[str, str]
    opponents: str | None

    @classmethod
    def of(cls, algo: Algorithm) -> "CodecRules":
        return cls(integer_choices_for(algo.action_kinds), algo.policies, algo.opponents)

    def codec(self, observed: gym.Space, acted: gym.Space) -> Codec | GameCodec:
        if isinstance(observed, AgentSpaces) and isinstance(acted, AgentSpaces):
            return GameCodec(observed, acted, *self)
        if self.policies or self.opponents:
            raise UsageError(
                "algo.policies and algo.opponents need a multi-agent environment. Leave them out."
            )
        return Codec(observed, acted, self.integer_choices)

    def loop_over(self, envs: Sequence[gym.Env]) -> LoopedEnvs | LoopedGames:
        """Uses the environments' own spaces, as `env.eval_kwargs` and wrappers may change action bounds."""
        codec = self.codec(envs[0].observation_space, envs[0].action_space)
        return LoopedEnvs(envs, codec) if isinstance(codec, Codec) else LoopedGames(envs, codec)
