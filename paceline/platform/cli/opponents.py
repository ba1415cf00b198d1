"""Plays a run's policy in each seat of its game against `--opponent`, one game at a time."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from paceline.actors.recorded import Controller
from paceline.core.errors import UsageError
from paceline.core.random_policy import RandomPolicy
from paceline.core.reports import Episode
from paceline.core.seeding import derive_seed
from paceline.envs.masks import MASK_KEY
from paceline.envs.multiagent.match import Match
from paceline.envs.nested_spaces import pick
from paceline.envs.spaces import Codec
from paceline.envs.statistics import statistics_in
from paceline.platform.cli.controllers import find_controller
from paceline.platform.deploy.saved_policy import SavedPolicy, StoredRun, Which, open_run, policy_of

Seater = Callable[[gym.Env, str, int], Controller]
"""Returns a player for one agent of a game, given a seed."""
OUTCOMES = {"wins": 1, "draws": 0, "losses": -1}


def find_opponent(name: str, stochastic: bool) -> Seater:
    if name == "random":
        return _random_player
    if ":" in name and "://" not in name and not Path(name).exists():
        find_controller(name, "--opponent")  # A mistyped name should not wait for its first game.
        return lambda *_: find_controller(name, "--opponent")
    if "://" not in name and not Path(name).is_dir():
        raise UsageError(f"--opponent {name} is no run's folder. Give one, or random, or module:function.")
    run = open_run(name, Which(), {}, with_env=False)
    print(f"Opponent: {run.describe()}")
    return partial(stored_player, run, {}, stochastic)


def stored_player(
    run: StoredRun, given: dict[str, Any], stochastic: bool, game: gym.Env, agent: str, seed: int
) -> Controller:
    """An agent that the run never met is played by the run's only policy."""
    name = agent if agent in run.bundle.manifest.get("agents", ()) else None
    return _as_controller(policy_of(run, name, given), seed, stochastic)


def _random_player(game: gym.Env, agent: str, seed: int) -> Controller:
    codec = Codec(pick(game.observation_space, (agent,)), pick(game.action_space, (agent,)))
    task = codec.task(1)
    return _as_controller(SavedPolicy(RandomPolicy(task, seed), codec, task, saturating=True), seed, False)


def _as_controller(policy: SavedPolicy, seed: int, stochastic: bool) -> Controller:
    agent = policy.agent(seed)

    def control(observation: Any, reward: float | None) -> Any:
        if reward is None:
            agent.reset()
        return agent.act(observation, reward=reward, stochastic=stochastic)

    return control


def play_each_seat(
    game: gym.Env, policy: Seater, opponent: Seater, episodes: int, seed: int
) -> Iterator[tuple[str, Match, Episode]]:
    """Yields each game with the policy's seat. The opponent has all others. Seats get the same starts."""
    assert isinstance(game.action_space, spaces.Dict)
    agents = list(game.action_space)
    for seat in agents:
        players = {
            agent: (policy if agent == seat else opponent)(game, agent, derive_seed(seed, seat, agent))
            for agent in agents
        }
        for number in range(episodes):
            match = Match(game.reset(seed=derive_seed(seed, number))[0], number)
            stats = statistics_in(_play_out(game, match, players, seat)).numbers
            own = Episode(match.returns.get(seat, 0.0), match.length, match.stats.get(seat, {}) | stats)
            yield seat, match, own


def _play_out(game: gym.Env, match: Match, players: dict[str, Controller], seat: str) -> dict[str, Any]:
    """Returns the game's last `info`."""
    acted = {agent: pick(game.action_space, (agent,)) for agent in players}
    # A game may ask for the action of an agent that has left, or whose mask allows nothing.
    actions, rewards = {agent: space.sample() for agent, space in acted.items()}, dict[str, float]()
    while True:
        for agent in (agent for agent in players if agent in match.seen):
            seen = match.seen[agent]
            mask = seen.get(MASK_KEY) if isinstance(seen, Mapping) else None
            if not isinstance(mask, np.ndarray) or mask.any():
                actions[agent] = players[agent](seen, rewards.get(agent))
                if agent != seat:
                    _check_move(agent, acted[agent], actions[agent], mask)
        played = match.play(game, actions)
        if played.over:
            return played.info
        rewards = {agent: reward for agent, (reward, *_) in match.settle(over=False).items()}


def _check_move(agent: str, space: gym.Space, action: Any, mask: Any) -> None:
    """A game would forfeit an illegal move, and so count an opponent's bug as the policy's win."""
    if not isinstance(space, spaces.Discrete):
        return
    if not space.contains(action) or (mask is not None and not mask[action - space.start]):
        raise UsageError(
            f"The opponent chose {action!r} for {agent}, which is not a legal move. "
            f"It should return an action of {space} that the {MASK_KEY} allows."
        )


def seat_results(games: list[tuple[str, Match, Episode]]) -> dict[str, dict[str, float]]:
    """Counts the policy's wins, draws and losses in each seat."""
    results = {}
    for seat in dict.fromkeys(seat for seat, *_ in games):
        own = [(match.lead_of(seat), episode.score) for agent, match, episode in games if agent == seat]
        counts = {name: sum(lead == wanted for lead, _ in own) for name, wanted in OUTCOMES.items()}
        results[seat] = {**counts, "mean_return": fmean(score for _, score in own)}
    return results
