"""Finds out whether a game's two players are rivals, and has the defaults of a run in which they are."""

import time
from contextlib import closing
from typing import Any

import gymnasium as gym
import numpy as np

from paceline.core.algorithm import Algorithm
from paceline.core.random_policy import RandomPolicy
from paceline.core.task import Task
from paceline.envs.multiagent.lineup import GameCodec
from paceline.envs.multiagent.match import Match
from paceline.envs.source import EnvSource
from paceline.envs.spaces import Codec

GAMES = 64
STANDARD_ERRORS = 3.5
ENOUGH_STEPS = 1000
"""After this many steps the trial ends, unless nobody has been paid yet."""
MOST_STEPS = 20_000
MOST_CPU_SECONDS, MOST_SECONDS = 10.0, 60.0  # A busy machine should not change the verdict.
BOARD_LAYERS = [[64, 4, 1], [64, 2, 1]]  # They see five squares a side, as the smallest image has.


def self_play_defaults(algo: Algorithm, task: Task) -> dict[str, Any]:
    """Moves are cheap and one game says little, so there are many games in an actor and in an evaluation."""
    defaults: dict[str, Any] = {"actors.envs": 64, "eval.episodes": 200, "eval.every": 25_000}
    has_board = task.images and not (task.has_screen or algo.encoder)
    return defaults | ({"algo.convolutions": BOARD_LAYERS} if has_board else {})


def has_two_rivals(source: EnvSource, codec: Codec | GameCodec) -> bool:
    """Returns whether this is a game of two agents with one policy, where one's gain is the other's loss."""
    if not isinstance(codec, GameCodec) or len(codec.agents) != 2 or codec.task(1).members:
        return False
    try:
        with closing(source.make()) as game:
            return are_opposed(_random_returns(game, codec))
    except Exception:  # The run meets the same error in its first games, and reports it with its source.
        return False


def are_opposed(returns: np.ndarray) -> bool:
    """Returns whether the returns [games, 2] cancel, or are more negatively correlated than by chance."""
    total, difference = returns @ [1, 1], returns @ [1, -1]
    if np.abs(total).max() < 1e-5 * np.abs(difference).max():
        return True
    # This is the returns' correlation if both vary alike, and nearer to 0 if they do not.
    correlation = (total.var() - difference.var()) / (total.var() + difference.var() + 1e-12)
    return bool(correlation * len(returns) ** 0.5 < -STANDARD_ERRORS)


def _random_returns(game: gym.Env, codec: GameCodec) -> np.ndarray:
    """Returns both agents' returns in some games of random moves. The last game may be unfinished."""
    policy, first = RandomPolicy(codec.task(1), 0), np.ones(2, bool)
    matches, is_paid = [Match(game.reset(seed=0)[0], 0)], False
    deadline, cpu_deadline = time.monotonic() + MOST_SECONDS, time.thread_time() + MOST_CPU_SECONDS
    for steps in range(MOST_STEPS):
        match = matches[-1]
        action = policy.decide(codec.encode([match.seen], [0]), {}, first, None).action
        over = match.play(game, codec.decode(action)[0]).over
        is_paid = is_paid or any(match.returns.values())
        is_enough = (over and len(matches) == GAMES) or (is_paid and steps >= ENOUGH_STEPS)
        if is_enough or time.monotonic() > deadline or time.thread_time() > cpu_deadline:
            break
        if over:
            matches.append(Match(game.reset()[0], 0))
    return np.array([[match.returns.get(agent, 0.0) for agent in codec.agents] for match in matches])
