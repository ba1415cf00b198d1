"""Plays a user's controller on the episodes that a policy was evaluated on, for `paceline eval`."""

import math
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from paceline.actors.evaluation import episode_shares
from paceline.actors.recorded import Controller, play
from paceline.core.errors import RunError
from paceline.core.reports import Episode
from paceline.core.seeding import derive_seed
from paceline.envs.spaces import Codec, Reading
from paceline.envs.wrappers import own_observation


def play_baseline(
    control: Controller, envs: list[gym.Env], episodes: int, seed: int, show: Callable[[int, int], None]
) -> list[Episode]:
    """Plays, one after another and in the same order, what an evaluation on as many environments played.

    `show` is told at every step how many episodes have ended and how many steps were taken.
    """
    codec = Codec(envs[0].observation_space, envs[0].action_space, reading=Reading(masks=False))
    played, steps = list[Episode](), 0

    def counted(observation: Any, reward: float | None) -> Any:
        nonlocal steps
        show(len(played), steps := steps + 1)
        return control(own_observation(envs[0], observation), reward)

    for index, (env, share) in enumerate(zip(envs, episode_shares(episodes, len(envs)), strict=True)):
        for turn in range(share):
            played.append(play(env, codec, counted, None if turn else derive_seed(seed, index))[1])
            if not math.isfinite(played[-1].score):
                raise RunError("The baseline's episode gave a NaN or infinite reward. Fix the environment.")
    return played
