"""Compares a trained policy with a rule on the same episodes, for the tasks in docs/sets.md.

python -m benchmarks.sets {jobs,tours,hops} RUN [--episodes N] [--most N]
"""

import argparse
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

import paceline
from paceline.core.intervals import mean_interval
from paceline.envs.source import find_env
from paceline.envs.tours import CitiesAhead
from tests.support.known_answers import Jobs
from tests.support.set_tasks import NextHop, densest_job

SEED = 20_000_000
Player = Callable[[Any], Any]


def nearest_city(observation: Any) -> int:
    """The tour begins at the city nearest to the square's centre."""
    return int(np.where(observation["action_mask"], observation["cities"][:, 2], np.inf).argmin())


def first_then_nearest(observation: Any) -> int:
    """The nearest-neighbour rule as it is usually measured, from the city that is listed first."""
    return 0 if observation["action_mask"].all() else nearest_city(observation)


def first_neighbour(observation: Any) -> int:
    """The nodes are numbered at random, so this is a guess."""
    return int(observation["action_mask"].argmax())


def returns(env: gym.Env, player: Player, episodes: int) -> np.ndarray:
    """Plays the same episodes in every call, since these tasks draw random numbers only in `reset`."""
    scores = np.zeros(episodes)
    for episode in range(episodes):
        (observation, _), ended = env.reset(seed=None if episode else SEED), False
        while not ended:
            observation, reward, terminated, truncated, _ = env.step(player(observation))
            scores[episode] += float(reward)
            ended = terminated or truncated
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["jobs", "tours", "hops"])
    parser.add_argument("run")
    parser.add_argument("--episodes", type=int, default=500)
    parser.add_argument("--most", type=int, nargs="+", help="the most jobs or nodes, for one comparison each")
    parser.add_argument("--no-edges", action="store_true", help="hides the graph's edges")
    arguments = parser.parse_args()
    if arguments.task == "jobs":
        envs, rules = {f"most={n}": Jobs(n) for n in arguments.most or [20, 50]}, [densest_job]
    elif arguments.task == "hops":
        envs = {f"most={n}": NextHop(n, not arguments.no_edges) for n in arguments.most or [10, 20]}
        rules = [first_neighbour]
    else:
        envs = {"20 cities": CitiesAhead(find_env("EnvPool/TSP-v1", {}).make())}
        rules = [first_then_nearest, nearest_city]
    agent = paceline.load(arguments.run)
    for name, env in envs.items():
        ours = returns(env, agent.act, arguments.episodes)
        for rule in rules:
            theirs = returns(env, rule, arguments.episodes)
            gains = (ours - theirs) / abs(theirs.mean())
            low, high = mean_interval(gains.tolist()) or (np.nan, np.nan)
            print(
                f"{name}: {ours.mean():.3f} against {theirs.mean():.3f} for {rule.__name__}, "
                f"{gains.mean():+.2%} (95% interval {low:+.2%} to {high:+.2%})"
            )


if __name__ == "__main__":
    main()
