"""Whole episodes in the environment's own terms, as a dataset holds them and a controller plays them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from paceline.actors.acting import describe_previous
from paceline.core.data import Rollout, map_arrays, select, stack_frames
from paceline.core.errors import UsageError
from paceline.core.reports import Episode
from paceline.core.task import PREVIOUS, Task
from paceline.envs.actions import ActionCodec
from paceline.envs.nested_spaces import assemble, leaves, path_name, pick
from paceline.envs.spaces import Codec
from paceline.envs.statistics import statistics_in
from paceline.envs.unshaped import shaping_of

Controller = Callable[[Any, float | None], Any]
"""Returns the action for an observation. It also gets the last reward, which is None as an episode begins."""


class Recording(NamedTuple):
    """One episode of T steps. It has T + 1 observations, as one array for each of a `Codec`'s leaves."""

    observations: list[np.ndarray]
    actions: Any
    rewards: np.ndarray
    terminated: bool
    unshaped_rewards: np.ndarray | None = None
    """The rewards from before `env.training_wrappers`, if known, which a recurrent policy observes."""


def play(env: gym.Env, codec: Codec, control: Controller, seed: int | None) -> tuple[Recording, Episode]:
    """Plays one episode. The environment must end it, by a time limit if by nothing else."""
    observation, _ = env.reset(seed=seed)
    seen, taken, rewards = [codec.split(observation)], [], list[float]()
    shaping, unshaped, terminated, truncated = shaping_of(env), list[float](), False, False
    while not (terminated or truncated):
        taken.append(_legal_parts(codec.actions, control(observation, unshaped[-1] if unshaped else None)))
        parts = (part.copy()[()] for part in taken[-1])
        observation, reward, terminated, truncated, info = env.step(assemble(codec.actions.space, parts))
        seen.append(codec.split(observation))
        rewards.append(float(np.asarray(reward).item()))
        unshaped.append(shaping.unshaped_reward if shaping else rewards[-1])
    observations, actions = ([np.array(part) for part in zip(*rows, strict=True)] for rows in (seen, taken))
    recording = Recording(
        observations,
        assemble(codec.actions.space, iter(actions)),
        np.array(rewards),
        bool(terminated),
        np.array(unshaped) if shaping else None,
    )
    return recording, Episode(sum(rewards), len(rewards), statistics_in(info).numbers)


def _legal_parts(codec: ActionCodec, action: Any) -> list[np.ndarray]:
    """Returns an action's arrays in their space's types. Those of a Box are clipped to its bounds."""
    try:
        parts = [np.array(pick(action, part.path), float).reshape(part.shape) for part in codec.parts]
    except (KeyError, IndexError, TypeError, ValueError):
        parts = []
    legal = []
    for part, values, (_, space) in zip(codec.parts, parts, leaves(codec.space), strict=False):
        nearest = np.clip(values if part.dtype.kind == "f" else values.round(), part.low, part.high)
        if np.isfinite(values).all() and (isinstance(space, gym.spaces.Box) or (nearest == values).all()):
            legal.append(np.array(nearest, part.dtype))
    if len(legal) != len(codec.parts):
        raise UsageError(
            f"The controller returned {action!r}, which is no action. Return one from {codec.space}."
        )
    return legal


def as_rollout(recording: Recording, codec: Codec, task: Task) -> Rollout[np.ndarray]:
    """Returns the episode as an actor with one environment would have collected it."""
    length, frames = len(recording.rewards), codec.encode(recording.observations)
    action, is_last = codec.actions.encode(recording.actions), np.arange(length) == length - 1
    if PREVIOUS in task.fields:
        observed = recording.rewards if recording.unshaped_rewards is None else recording.unshaped_rewards
        frames[PREVIOUS] = np.pad(describe_previous(action, observed), ((1, 0), (0, 0)))
    stacks = stack_frames(
        frames, (np.arange(length + 1)[:, None] - np.arange(task.frame_stack)[::-1]).clip(0)
    )
    steps = Rollout[np.ndarray](
        select(stacks, np.s_[:-1]), action, {}, recording.rewards, select(stacks, np.s_[1:]),
        is_last & recording.terminated, is_last & (not recording.terminated), np.arange(length),
    )  # fmt: skip
    return map_arrays(lambda array: array[:, None], steps)


def find_unusable(recording: Recording, codec: Codec) -> str | None:
    """Returns the name of a part of the episode that holds a NaN or an infinity, if any does."""
    used = np.s_[:-1] if recording.terminated else np.s_[:]  # Nothing is learned from a terminal observation.
    arrays = {
        leaf.name: array[used] for leaf, array in zip(codec.leaves, recording.observations, strict=True)
    }
    arrays |= {
        f"action {path_name(p.path, '')}".strip(): pick(recording.actions, p.path)
        for p in codec.actions.parts
    }
    arrays["reward"] = recording.rewards
    return next((name for name, array in arrays.items() if not np.isfinite(array).all()), None)
