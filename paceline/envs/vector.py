"""Vectors of environments, which give their steps in one form whatever their autoreset mode."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Protocol, TypeVar

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from paceline.core.data import Observations, map_arrays
from paceline.core.errors import UsageError
from paceline.core.pulse import PULSE
from paceline.core.reports import Episode
from paceline.envs.masks import MASK_KEY
from paceline.envs.nested_spaces import leaves
from paceline.envs.outcomes import plain_vector_step
from paceline.envs.spaces import Bounds, Codec
from paceline.envs.statistics import TOTALS_KEY, Statistics, statistics_in
from paceline.envs.totals import VectorTotals, costs_in

Tree = TypeVar("Tree")


class Step(NamedTuple):
    """The outcome of one action in each environment of a vector."""

    reached: Observations
    """The observation that each action led to. Where an episode ended, this is its last observation."""
    observation: Observations
    """The observation to act on next, which differs from `reached` where an environment was reset."""
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    resetting: np.ndarray
    """Marks the environments that ignored their action because they used this step to reset."""
    stats: dict[int, Statistics]
    """The numbers in the last `info` of each environment whose episode ended, by its index."""
    episodes: list[tuple[int, Episode]] | None = None
    """In a multi-agent vector, the games that ended in this step, each with its index."""
    waiting: np.ndarray | None = None
    """In a multi-agent vector, marks the agents whose last move has no outcome yet. They are `resetting` too.

    The first step that does not mark such an agent gives that move's outcome, and ignores the new action."""
    costs: np.ndarray | None = None
    """What the step added [E, K] to each total that `algo.limits` names, if the vector was given any."""


class HasBounds(Protocol):
    """What an actor needs to know of any codec."""

    def bounds(self) -> Bounds: ...

    def check_rounding(self) -> None: ...


class Envs(Protocol):
    """A vector of environments that takes and gives encoded arrays."""

    trained: np.ndarray | bool
    """Marks the columns whose steps are learned from."""

    @property
    def codec(self) -> HasBounds: ...

    def reset(self, seeds: Sequence[int]) -> Observations: ...

    def step(self, actions: np.ndarray, give_up: np.ndarray) -> Step:
        """Steps every environment, but resets the broken ones marked in `give_up` if that is possible."""

    def close(self) -> None: ...


def reset_env(env: gym.Env, seed: int | None = None) -> Any:
    """Resets one environment of a vector, and shows that the process is alive."""
    outcome = env.reset(seed=seed)
    PULSE.beats += 1
    return outcome


def where_rows(rows: np.ndarray, marked: Tree, others: Tree) -> Tree:
    """Returns the arrays [E, ...] of `others`, with those of `marked` in the rows that `rows` [E] marks."""
    return map_arrays(lambda b, a: np.where(rows.reshape(-1, *[1] * (b.ndim - 1)), a, b), others, marked)


def _patched(codec: Codec, base: Observations, rows: dict[int, Any]) -> Observations:
    """Returns `base` with some rows replaced by raw observations."""
    if not rows:
        return base
    patch = codec.encode_each([codec.split(observation) for observation in rows.values()])
    patched = {name: array.copy() for name, array in base.items()}
    for name, array in patched.items():
        array[list(rows)] = patch[name]
    return patched


class LoopedEnvs:
    """Steps ordinary environments one after another, and resets each as soon as its episode ends."""

    trained: np.ndarray | bool = True

    def __init__(
        self, envs: Sequence[gym.Env], codec: Codec | None = None, costs: Sequence[str] = ()
    ) -> None:
        self.envs, self._costs = envs, costs
        self.codec = codec or Codec(envs[0].observation_space, envs[0].action_space)
        self._firsts: list[list[np.ndarray]] = []
        """Each environment's first observation, which it repeats while it rests."""
        self._resting = np.zeros(len(envs), bool)

    def rest(self, index: int) -> None:
        """Stops stepping this environment, whose episode must just have ended. It stays `resetting`."""
        self._resting[index] = True
        self._firsts[index] = [np.nan_to_num(part, posinf=0, neginf=0) for part in self._firsts[index]]

    def reset(self, seeds: Sequence[int]) -> Observations:
        pairs = zip(self.envs, seeds, strict=True)
        self._firsts = [self._first_observation(reset_env(env, seed)) for env, seed in pairs]
        self._resting[:] = False
        first = self.codec.encode_each(self._firsts)
        self.codec.check_masks(first)
        return first

    def step(self, actions: np.ndarray, give_up: np.ndarray) -> Step:
        rewards, reached, firsts, stats, split = list[Any](), [], {}, {}, self.codec.split
        terminations, truncations = np.zeros(len(actions), bool), np.zeros(len(actions), bool)
        choices = self.codec.actions.decode_each(actions)
        resetting = give_up | self._resting
        costs = np.zeros((len(actions), len(self._costs))) if self._costs else None
        for i, (env, action, idle) in enumerate(zip(self.envs, choices, resetting.tolist(), strict=True)):
            if idle:
                reached.append(self._firsts[i] if self._resting[i] else split(reset_env(env)[0]))
                rewards.append(0.0)
                continue
            observation, reward, terminated, truncated, info = env.step(action)
            PULSE.beats += 1
            if MASK_KEY in info and self.codec.lacks_mask:
                raise UsageError(
                    f"The info of step holds an {MASK_KEY}, and that of reset does not. "
                    "Give it in both, or set algo.mask_actions=false."
                )
            reached.append(split(observation))
            rewards.append(reward)
            if costs is not None:
                costs[i] = costs_in(info, self._costs)
            if terminated or truncated:
                terminations[i], truncations[i], stats[i] = terminated, truncated, statistics_in(info)
                firsts[i] = reset_env(env)[0]
        encoded = self.codec.encode_each(reached)
        following = _patched(self.codec, encoded, firsts)
        self.codec.check_masks(following)
        paid = np.array(rewards, np.float64)
        return Step(encoded, following, paid, terminations, truncations, resetting, stats, costs=costs)

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _first_observation(self, outcome: object) -> list[np.ndarray]:
        """Returns a reset's split observation, after checking for a new environment's usual mistakes."""
        if not (isinstance(outcome, tuple) and len(outcome) == 2 and isinstance(outcome[1], dict)):
            raise UsageError("The environment's reset should return (observation, info).")
        expected = [math.prod(leaf.shape) for leaf in self.codec.leaves]
        with suppress(KeyError, IndexError, TypeError, ValueError):
            arrays = self.codec.split(outcome[0])
            if [array.size for array in arrays] == expected:
                return arrays
        space = self.envs[0].observation_space
        raise UsageError(
            f"The environment's first observation does not fit {space}. Correct the space or the observation."
        )


class NativeEnvs:
    """Adapts a Gymnasium `VectorEnv` that resets by itself, either in the same step or in the next."""

    trained: np.ndarray | bool = True

    def __init__(
        self,
        envs: gym.vector.VectorEnv,
        codec: Codec | None = None,
        totals: Sequence[str] = (),
        costs: Sequence[str] = (),
    ) -> None:
        self._envs, self._summed, self._costs = envs, totals, costs
        self.codec = codec or Codec(envs.single_observation_space, envs.single_action_space)
        given = {path: space.shape or () for path, space in leaves(envs.single_observation_space)}
        if any(given.get(leaf.path) != leaf.shape for leaf in self.codec.leaves):
            raise UsageError(
                f"The vector environment observes {envs.single_observation_space}, unlike the single one. "
                "Set env.native_vector=false."
            )
        mode = AutoresetMode(envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        if mode == AutoresetMode.DISABLED:
            raise UsageError("This vector environment does not reset by itself. Set env.native_vector=false.")
        self._same_step = mode == AutoresetMode.SAME_STEP

    def reset(self, seeds: Sequence[int]) -> Observations:
        self._resetting, self._totals = np.zeros(self._envs.num_envs, bool), VectorTotals(self._summed)
        # A single seed is the only form that every native implementation accepts.
        first = self.codec.encode(self.codec.split(self._envs.reset(seed=seeds[0])[0]))
        PULSE.beats += 1
        self.codec.check_masks(first)
        return first

    def step(self, actions: np.ndarray, give_up: np.ndarray) -> Step:
        outcome = self._envs.step(self.codec.actions.decode(actions))
        observations, rewards, terminated, truncated, info = plain_vector_step(outcome, self._envs.num_envs)
        PULSE.beats += 1
        if MASK_KEY in info and self.codec.lacks_mask:
            raise UsageError(
                f"The vector environment's info holds an {MASK_KEY}. "
                "Put it into the observation, or set algo.mask_actions=false."
            )
        following = reached = self.codec.encode(self.codec.split(observations))
        ended, resetting = terminated | truncated, self._resetting
        finished = np.flatnonzero(ended).tolist()
        before = self._totals.so_far(self._costs, len(ended)) if self._costs else None
        # The rows of environments that were reset hold the reset's info, which is no step's.
        self._totals.add(info, ~(ended if self._same_step else resetting))
        if self._same_step:
            reached = _patched(self.codec, following, {i: info["final_obs"][i] for i in finished})
            info = info.get("final_info", {})
            self._totals.add(info, ended)
        else:
            self._resetting = ended
        self.codec.check_masks(following, ~self._resetting)
        costs = None if before is None else self._totals.so_far(self._costs, len(ended)) - before
        lasts = {i: unbatch(info, i, len(ended)) | {TOTALS_KEY: self._totals.take(i)} for i in finished}
        stats = {i: statistics_in(last) for i, last in lasts.items()}
        return Step(reached, following, rewards, terminated, truncated, resetting, stats, costs=costs)

    def close(self) -> None:
        self._envs.close()


def unbatch(info: Mapping[Any, Any], i: int, count: int) -> dict[Any, Any]:
    """Returns row `i` of the info of `count` environments. Gymnasium puts a mask `_key` beside each key."""
    masks, row = {f"_{key}" for key in info}, {}
    for key, values in info.items():
        mask = info.get(f"_{key}")
        if key in masks or not (mask is None or mask[i]):
            continue
        if isinstance(values, Mapping):
            row[key] = unbatch(values, i, count)
        elif len(values) == count if isinstance(values, list | tuple) else np.shape(values)[:1] == (count,):
            row[key] = values[i]
    return row
