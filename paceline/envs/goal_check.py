"""Checks `compute_reward` against the rewards that an environment pays for random actions."""

import copy
import time
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from paceline.core.errors import UsageError
from paceline.core.task import MASK
from paceline.envs.goal_habits import GoalHabits
from paceline.envs.goals import ACHIEVED, DESIRED, GoalRules
from paceline.envs.spaces import Codec

EPISODES, LONGEST_EPISODE, MOST_SECONDS = 50, 12, 5.0
LEAST_EPISODES = 5  # Two sets of steps are compared only if each comes from this many episodes.
LEAST_SHARE = 0.4  # The goal must account for this share of the variance of what compute_reward leaves over.


class _Trial(NamedTuple):
    """N steps of random play. Goals are flat."""

    episode: np.ndarray
    achieved: np.ndarray
    before: np.ndarray
    after: np.ndarray
    paid: np.ndarray
    terminated: np.ndarray


class _Tap(gym.ObservationWrapper):
    """Keeps the latest observation of the environment that defines `compute_reward`."""

    latest: Any = None

    def observation(self, observation: Any) -> Any:
        self.latest = copy.deepcopy(observation)
        return observation


def check_goal_rewards(env: gym.Env, codec: Codec) -> None:
    """Raises `UsageError` if other goals would get wrong rewards. `env` is of no further use afterwards."""
    rules, wrapper = GoalRules(env, codec.task(1)), gym.Wrapper[Any, Any, Any, Any](env)
    outermost, layers = wrapper, str(env)
    while not hasattr(wrapper.env, "compute_reward") and isinstance(wrapper.env, gym.Wrapper):
        wrapper = wrapper.env
    wrapper.env = tap = _Tap(wrapper.env)
    trial, unwrapped = _play(outermost, tap, rules, codec)
    if not len(trial.paid):
        return
    if unwrapped and _judged_otherwise(rules, trial, *unwrapped):
        raise UsageError(
            f"replay.hindsight gives compute_reward the observed goals, and a wrapper in {layers} changes "
            "them, so that it judges them wrongly. Leave the wrapper out, or give it its own compute_reward."
        )
    explained, _ = GoalHabits(rules).explain(*trial[1:])
    if not np.allclose(rest := trial.paid - explained, rest[0], atol=1e-5 * np.abs(trial.paid).max()):
        _check_rest(rules, trial, rest)


def _play(env: gym.Env, tap: _Tap, rules: GoalRules, codec: Codec) -> tuple[_Trial, list[np.ndarray] | None]:
    """Also returns the achieved and the desired goals as they were inside the wrappers, if they are there."""
    rows, inner, deadline = list[tuple[Any, ...]](), list[Any](), time.monotonic() + MOST_SECONDS
    rng = np.random.default_rng(0)
    for episode in range(EPISODES):
        if rows and time.monotonic() > deadline:
            break
        seen, _ = env.reset(seed=None if episode else 0)
        for _ in range(LONGEST_EPISODE):
            before, action = rules.flatten([seen[DESIRED]])[0], _random_action(codec, seen, rng)
            seen, reward, terminated, truncated, _ = env.step(action)
            achieved, after = rules.flatten([seen[ACHIEVED], seen[DESIRED]])
            if np.isfinite([*achieved, *before, *after, float(reward)]).all():
                rows.append((episode, achieved, before, after, float(reward), terminated))
                inner.append(tap.latest)
            if terminated or truncated or time.monotonic() > deadline:
                break
    trial = _Trial(*(np.array([row[column] for row in rows]) for column in range(len(_Trial._fields))))
    try:
        goals = [rules.flatten([seen[name] for seen in inner]) for name in (ACHIEVED, DESIRED)]
    except (KeyError, IndexError, TypeError, ValueError):  # A wrapper made the goals.
        return trial, None
    return trial, goals if goals[0].shape == trial.achieved.shape else None


def _random_action(codec: Codec, observation: dict[str, Any], rng: np.random.Generator) -> Any:
    actions = codec.actions
    allowed = codec.encode_each([codec.split(observation)]).get(MASK, np.ones((1, sum(actions.choices))))[0]
    scores = np.split(allowed + rng.random(len(allowed)), np.cumsum(actions.choices, dtype=int))[:-1]
    flat = [*(score.argmax() for score in scores), *rng.uniform(-1, 1, actions.dimensions)]
    return actions.decode_each(np.array([flat]))[0]


def _judged_otherwise(rules: GoalRules, trial: _Trial, achieved: np.ndarray, desired: np.ndarray) -> bool:
    """Compares the rewards for real and for later goals, as they are outside the wrappers and inside."""
    outside, inside = (
        rules.judge(np.tile(reached, (2, 1)), np.vstack([wanted, np.roll(reached, -1, axis=0)]))[0]
        for reached, wanted in ((trial.achieved, trial.after), (achieved, desired))
    )
    return not np.allclose(outside, inside, rtol=1e-4, atol=1e-4 * np.abs(inside).max())


def _check_rest(rules: GoalRules, trial: _Trial, rest: np.ndarray) -> None:
    """Refuses a `rest` of the rewards that depends on the goal, since every copy of a step would keep it.

    A fee or a crash is foretold as well by another episode's goal as by the step's own.
    """
    remedy = "Make step pay what compute_reward gives for the observed goals, plus only what no goal changes."
    own, other = trial.before, np.roll(trial.before, len(rest) // 2, axis=0)
    rewards = [rules.judge(trial.achieved, goals)[0] for goals in (own, other, trial.achieved)]
    if (own != trial.achieved).any() and not np.ptp(rewards, axis=0).any():
        raise UsageError(
            f"replay.hindsight needs a compute_reward that depends on {DESIRED}, and this one gave the same "
            f"for every goal, with an info whose every key reads 0. {remedy}"
        )
    own_share, other_share = (
        max(
            _share_explained(rest, measure, trial.episode)
            for measure in (reward, np.linalg.norm(trial.achieved.astype(float) - goals, axis=1))
        )
        for goals, reward in zip((own, other), rewards, strict=False)
    )
    if own_share - other_share > LEAST_SHARE:
        step = np.abs(rest).argmax()
        raise UsageError(
            "replay.hindsight needs compute_reward to give all that a reward owes to the goal, but a step "
            f"paid {trial.paid[step]:g} where it gives {trial.paid[step] - rest[step]:g}, and the difference "
            f"depends on the goal. {remedy}"
        )


def _share_explained(values: np.ndarray, measure: np.ndarray, episode: np.ndarray) -> float:
    """Returns the largest share of the variance of `values` that one threshold on `measure` accounts for."""
    best = 0.0
    for threshold in np.unique(measure):
        below = measure <= threshold
        if min(len(np.unique(episode[side])) for side in (below, ~below)) >= LEAST_EPISODES:
            gap = values[below].mean() - values[~below].mean()
            best = max(best, float(below.var() * gap**2 / values.var()))
    return best
