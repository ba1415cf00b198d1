"""Vectors of environments, which give their steps in one form whatever their autoreset mode."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Protocol, TypeVar

import gymnasium as gym
import numpy as np

from paceline.core.data import Observations, map_arrays
from paceline.core.errors import UsageError
from paceline.core.pulse import PULSE
from paceline.core.reports import Episode
from paceline.envs.batched.kinds import adapt
from paceline.envs.batched.places import HOST
from paceline.envs.batched.simulator import LOG_KEY, Simulator, is_number
from paceline.envs.masks import MASK_KEY
from paceline.envs.nested_spaces import leaves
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
    dropped: np.ndarray | None = None
    """Marks the steps that count towards their episode's return, but that cannot be learned from."""
    unscored: np.ndarray | None = None
    """Marks the environments whose episode began part of the way in, and so has no return to report."""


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
    """Encodes the steps of a batched simulator, or of an environment's own vector version, on the host."""

    trained: np.ndarray | bool = True

    def __init__(
        self,
        envs: Simulator | gym.vector.VectorEnv,
        codec: Codec | None = None,
        totals: Sequence[str] = (),
        costs: Sequence[str] = (),
        *,
        stagger: bool = False,
        for_replay: bool = False,
    ) -> None:
        """`for_replay` drops the time-outs whose last observation is lost. `Simulator` explains both."""
        self._simulator = simulator = adapt(lambda: envs, 0)
        self._summed, self._costs, self._stagger, self._for_replay = totals, costs, stagger, for_replay
        self.codec = codec or Codec(simulator.observation_space, simulator.action_space)
        given = {path: space.shape or () for path, space in leaves(simulator.observation_space)}
        if any(given.get(leaf.path) != leaf.shape for leaf in self.codec.leaves):
            raise UsageError(
                f"The vector environment observes {simulator.observation_space}, unlike the single one. "
                "Set env.native_vector=false."
            )

    def reset(self, seeds: Sequence[int]) -> Observations:
        simulator, self._totals = self._simulator, VectorTotals(self._summed)
        # A single seed is the only form that every simulator accepts.
        first = self.codec.encode(self.codec.split(HOST.take(simulator.reset(seeds[0], self._stagger))))
        self._unscored = np.ones(simulator.count, bool) if simulator.staggered else None
        PULSE.beats += 1
        self.codec.check_masks(first)
        return first

    def step(self, actions: np.ndarray, give_up: np.ndarray) -> Step:
        step = self._simulator.step(self.codec.actions.decode(actions))
        if self._simulator.place != HOST:
            step = HOST.take(step)
        PULSE.beats += 1
        if MASK_KEY in step.info and self.codec.lacks_mask:
            raise UsageError(
                f"The vector environment's info holds an {MASK_KEY}. "
                "Put it into the observation, or set algo.mask_actions=false."
            )
        ended, self._info = step.terminated | step.truncated, step.info
        finished = ended.nonzero()[0].tolist()
        following = reached = self.codec.encode(self.codec.split(step.observation))
        if finished and step.reached is not step.observation:
            reached = self.codec.encode(self.codec.split(step.reached))
        resetting = np.zeros(len(ended), bool) if step.resetting is None else step.resetting
        self.codec.check_masks(following, slice(None) if step.resetting is None else ~ended)
        before = self._totals.so_far(self._costs, len(ended)) if self._costs else None
        # The rows of environments that were reset hold the reset's info, which is no step's.
        if step.info:
            self._totals.add(step.info, ~resetting if step.final_info is None else ~ended)
        if step.final_info:
            self._totals.add(step.final_info, ended)
        costs = None if before is None else self._totals.so_far(self._costs, len(ended)) - before
        stats = {i: self.take_statistics(i, step.final_info) for i in finished}
        if (unscored := self._unscored) is not None and finished:
            self._unscored = unscored & ~ended if (unscored & ~ended).any() else None
        outcome = np.asarray(step.reward, np.float64), step.terminated, step.truncated, resetting, stats
        dropped = step.lost if self._for_replay else None
        return Step(reached, following, *outcome, costs=costs, dropped=dropped, unscored=unscored)

    def take_statistics(self, index: int, info: Mapping[str, Any] | None = None) -> Statistics:
        """Returns the numbers of an episode that ends with the latest step, and starts its totals again."""
        row = unbatch(self._info if info is None else info, index, self._simulator.count)
        if isinstance(log := self._info.get(LOG_KEY), Mapping):
            means = {name: mean for name, mean in log.items() if is_number(mean)}
            row[LOG_KEY] = means | row.get(LOG_KEY, {})
        return statistics_in(row | {TOTALS_KEY: self._totals.take(index)})

    def close(self) -> None:
        self._simulator.close()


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
