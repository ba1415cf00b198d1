"""What `paceline eval --baseline` adds: a controller's episodes on the same seeds, and the difference."""

from statistics import fmean
from typing import Any

import gymnasium as gym
import numpy as np

from paceline.actors.evaluation import episode_shares
from paceline.actors.recorded import Controller, play
from paceline.core.reports import Episode, format_return, mean_stats
from paceline.core.seeding import derive_seed
from paceline.envs.spaces import Codec

CONFIDENCE = 0.95


def compare(ours: list[Episode], control: Controller, envs: list[gym.Env], seed: int) -> dict[str, Any]:
    """Plays the episodes that an evaluation on as many environments played, in the same order."""
    codec = Codec(envs[0].observation_space, envs[0].action_space)
    theirs = [
        play(env, codec, control, None if turn else derive_seed(seed, index))[1]
        for index, (env, share) in enumerate(zip(envs, episode_shares(len(ours), len(envs)), strict=True))
        for turn in range(share)
    ]
    returns = [episode.score for episode in theirs]
    differences = np.array([episode.score for episode in ours]) - returns
    return {
        "returns": returns,
        "mean_return": fmean(returns),
        "stats": mean_stats(theirs),
        "difference": float(differences.mean()),
        "interval": mean_interval(differences),
    }


def mean_interval(values: np.ndarray) -> list[float] | None:
    """Returns Student's interval for the mean, or None if there is only one value."""
    if (freedom := len(values) - 1) < 1:
        return None
    # With t = √ν tan θ, the density of θ is proportional to cos^(ν - 1) θ.
    edges = np.linspace(0, np.pi / 2, 100_001)
    mass = np.append(0, np.cos((edges[:-1] + edges[1:]) / 2) ** (freedom - 1)).cumsum()
    quantile = np.sqrt(freedom) * np.tan(np.interp(CONFIDENCE * mass[-1], mass, edges))
    margin = quantile * values.std(ddof=1) / np.sqrt(len(values))
    return [float(values.mean() - margin), float(values.mean() + margin)]


def describe_baseline(baseline: dict[str, Any]) -> str:
    interval = " to ".join(map(format_return, baseline["interval"] or []))
    spread = f"{CONFIDENCE:.0%} interval {interval}" if interval else "one episode gives no interval"
    return (
        f"Baseline return {format_return(baseline['mean_return'])} on the same seeds. "
        f"The policy's difference is {format_return(baseline['difference'])} ({spread})."
    )
