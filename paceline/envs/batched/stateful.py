"""What the adapters of simulators that hold their own state share: copies, and the last observations."""

import math
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from paceline.core.errors import UsageError
from paceline.envs.array_ops import AnyArray
from paceline.envs.batched.places import HOST, library_of
from paceline.envs.batched.simulator import BatchedStep, Simulator
from paceline.envs.nested_spaces import ArraySpace, assemble, leaves, pick
from paceline.envs.outcomes import column_of

FINAL_KEYS = ("final_obs", "final_observation")
FINAL_INFO = "final_info"
Parts = list[AnyArray]
"""An observation, as one array for each leaf of its space."""


def attribute(env: object, name: str, default: Any = None) -> Any:
    """Returns a simulator's attribute, from its outermost wrapper that has one of this name."""
    if isinstance(env, gym.Wrapper):
        return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else default
    return getattr(env, name, getattr(getattr(env, "unwrapped", None), name, default))


class StatefulSimulator(Simulator):
    """The base of adapters whose simulator may overwrite every array that it has returned."""

    def __init__(self, env: Any, observation_space: gym.Space, action_space: gym.Space) -> None:
        self.env, self.count = env, int(attribute(env, "num_envs"))
        self.observation_space, self.action_space = observation_space, action_space
        self._leaves = [(path, isinstance(space, ArraySpace)) for path, space in leaves(observation_space)]
        """The place of each part of an observation, and whether it is an array. Text, for one, is not."""
        self._action_paths = [path for path, _ in leaves(action_space)]
        self._acted_on: Parts = []

    def close(self) -> None:
        getattr(self.env, "close", lambda: None)()

    def _begin(self, observation: Any, seed: int, stagger: bool) -> Any:
        """Takes the observations of a full reset."""
        clocks, longest = (attribute(self.env, name) for name in ("episode_length_buf", "max_episode_length"))
        self._acted_on = self._parts(observation)
        self.staggered = stagger and library_of(clocks) in ("numpy", "torch") and longest is not None
        if self.staggered:
            starts = np.random.default_rng(seed).random(self.count) * HOST.copy(longest)
            clocks[:] = self.place.of(clocks).copy(starts.clip(max=2**31 - 1), "int32")
        return self._nested(self._acted_on)

    def _check_first(self, observation: Any) -> AnyArray:
        """Returns one array of the first observations, after checking that all fit their spaces."""
        arrays = []
        for path, space in leaves(self.observation_space):
            if not isinstance(space, ArraySpace):
                continue
            try:
                arrays.append(values := pick(observation, path))
                shape = tuple(np.shape(values))
            except (KeyError, IndexError, TypeError):
                shape = ()
            if shape[:1] != (self.count,) or math.prod(shape[1:]) != math.prod(space.shape or ()):
                raise UsageError(
                    f"The simulator's first observations do not fit {self.count} copies of "
                    f"{self.observation_space}. Correct its single_observation_space or its observations."
                )
        return arrays[0] if arrays else None

    def _own_actions(self, actions: Any) -> Any:
        if self._action_paths == [()]:
            return self.place.copy(actions)
        copies = (self.place.copy(pick(actions, path)) for path in self._action_paths)
        return assemble(self.action_space, copies)

    def _parts(self, observation: Any) -> Parts:
        """Copies the arrays, and leaves any other parts as they are."""
        copy = self.place.copy
        return [
            copy(pick(observation, at)) if is_array else pick(observation, at)
            for at, is_array in self._leaves
        ]

    def _nested(self, parts: Parts) -> Any:
        return assemble(self.observation_space, iter(parts)) if self._leaves[0][0] else parts[0]

    def _column(self, values: Any, name: str, is_flag: bool = True) -> AnyArray:
        """Copies a step's reward or one of its flags, and refuses any but one value for each copy."""
        if self.place == HOST:
            return column_of(values, name, bool if is_flag else np.float64, self.count)
        if not library_of(values) or math.prod(values.shape) != self.count:
            values = column_of(HOST.take(values), name, np.float64, self.count)
        return self.place.copy(values, "bool" if is_flag else "float32").reshape(-1)

    def _where(self, rows: AnyArray, marked: Parts, others: Parts) -> Parts:
        triples = zip(self._leaves, marked, others, strict=True)
        return [self.place.where(rows, a, b) if is_array else b for (_, is_array), a, b in triples]

    def _after_same_step_reset(
        self, observation: Any, reward: AnyArray, terminated: AnyArray, ended: AnyArray, info: Any
    ) -> BatchedStep:
        """Completes a step whose ended copies have been reset. Only the flags say which those are."""
        following, truncated, lost = self._parts(observation), ended & ~terminated, None
        if self.place == HOST and not ended.any():
            reached = following
        else:
            if (finals := self._finals(info, ended, following)) is None:
                finals, lost = self._acted_on, truncated
            reached = self._where(ended, finals, following)
        final_info = info.get(FINAL_INFO)
        if not (final_info is None or isinstance(final_info, Mapping)):
            final_info = {}
        others = {key: value for key, value in info.items() if key not in (*FINAL_KEYS, FINAL_INFO)}
        return self._step(following, reached, reward, terminated, truncated, lost, None, others, final_info)

    def _finals(self, info: Mapping[str, Any], ended: AnyArray, following: Parts) -> Parts | None:
        """Returns observations whose `ended` rows are the episodes' last, if the simulator has kept those."""
        given = next((info[key] for key in FINAL_KEYS if info.get(key) is not None), None)
        if given is None:
            return None
        if not (isinstance(given, list) or (isinstance(given, np.ndarray) and given.dtype == object)):
            try:
                return [self.place.take(pick(given, path)) for path, _ in self._leaves]
            except KeyError:  # It has kept only some groups.
                return None
        finals, rows = list(following), np.flatnonzero(HOST.take(ended)).tolist()
        for number, (path, is_array) in enumerate(self._leaves):
            if is_array:
                lasts = [HOST.copy(pick(given[row], path)) for row in rows]
                patched = HOST.copy(following[number])
                patched[rows] = np.reshape(lasts, (len(rows), *patched.shape[1:]))
                finals[number] = self.place.take(patched)
        return finals

    def _step(self, following: Parts, reached: Parts, *outcome: Any) -> BatchedStep:
        self._acted_on = following
        observation = self._nested(following)
        last = observation if reached is following else self._nested(reached)
        return BatchedStep(observation, last, *outcome)
