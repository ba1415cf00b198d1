"""Recognises a home-made normaliser by what it does, whatever it is called and however it keeps its numbers.

Copies of the wrapper are shown made-up observations. The environment inside is never stepped, so it may be
slow, random or a real machine.
"""

import copy
import time
import warnings
from collections import defaultdict
from typing import Any

import gymnasium as gym
import numpy as np
import optree

from paceline.envs.layers import attributes_of, wrapped_by
from paceline.envs.nested_spaces import leaves

STEPS = 128  # A filter that only smooths has forgotten the episode before by the end of one this long.
TRIALS = 10  # Noise ranks so many trials above as many others in one case of 180,000 at most.
MOST_SECONDS = 2.0  # A wrapper that takes longer for one episode, as a large network may, is not judged.
HUGE = 1e9  # Bounds beyond this stand for none, and samples within them would overflow.
LIBRARIES = ("paceline.", "gymnasium.", "pettingzoo.")


def rescales_by_history(layer: object) -> bool:
    """Returns whether a wrapper turns observations into others that depend on what earlier episodes showed.

    Noise, a count of steps or episodes, and numbers that are only added to an observation do not count.
    """
    is_known = type(layer).__module__.startswith(LIBRARIES) and "Transform" not in type(layer).__name__
    if is_known or (inner := next(wrapped_by(layer), None)) is None:
        return False
    try:
        with warnings.catch_warnings(action="ignore"):
            return _Rehearsal(layer, inner).depends_on_history()
    except Exception:  # The wrapper needs more than made-up steps, or cannot be copied.
        return False


class _Rehearsal:
    """Plays copies of a wrapper, around an environment whose `reset` and `step` follow a script."""

    def __init__(self, layer: Any, inner: Any) -> None:
        self._layer, self._inner = layer, inner
        self._agents = list(getattr(inner, "possible_agents", ()))
        self._actions = self._samples(layer.action_space, 1)
        self._usual = self._samples(inner.observation_space, 4)

    def depends_on_history(self) -> bool:
        # One step tells a wrapper that only logs, waits or pays, whose side effects should stay few.
        passes_through = np.array_equal(self._play(self._usual, steps=1)[0][-1], _numbers(self._usual[1]))
        if passes_through and not isinstance(self._layer, gym.ObservationWrapper):
            return False
        first, second = self._play(self._usual, self._usual)
        if np.array_equal(first, second):
            return False
        last, scale = second[-1], np.abs(second).max(axis=0) + 1e-9
        if np.isin(_numbers(self._usual[0]), last).all():  # An episode ends on this observation.
            return False

        def change_after(history: list[Any]) -> float:
            return np.max(np.abs(self._play(history, self._usual)[1][-1] - last) / scale)

        noise = max(change_after(self._usual) for _ in range(TRIALS))
        varied = self._samples(self._inner.observation_space, STEPS)
        return all(change_after(varied) > 3 * noise + 1e-3 for _ in range(TRIALS))

    def _play(self, *episodes: list[Any], steps: int = STEPS) -> list[list[np.ndarray]]:
        """Returns some of what a fresh copy shows in each episode, which cycles through its observations."""
        layer, inner = self._layer, self._inner
        twin, own = object.__new__(type(layer)), dict(vars(inner))
        vars(twin).update(copy.deepcopy(attributes_of(layer), {id(layer): twin, id(inner): inner}))
        try:
            return [self._episode(twin, observations, steps) for observations in episodes]
        finally:
            vars(inner).clear()
            vars(inner).update(own)

    def _episode(self, twin: Any, observations: list[Any], steps: int) -> list[np.ndarray]:
        # The script has an end, in case the wrapper steps until the episode is over.
        script = (copy.deepcopy(observations[i % len(observations)]) for i in range(20 * STEPS))
        vars(self._inner).update(
            reset=lambda *_, **__: (next(script), self._each(defaultdict(float))),
            step=lambda _: (next(script), *map(self._each, (0.0, False, False, defaultdict(float)))),
            **({"agents": self._agents} if self._agents else {}),
        )
        deadline, shown = time.monotonic() + MOST_SECONDS, [_numbers(twin.reset(seed=0)[0])]
        for left in reversed(range(steps)):
            observation = twin.step(copy.deepcopy(self._actions[0]))[0]
            shown += [] if left % 16 else [_numbers(observation)]
            if time.monotonic() > deadline:
                raise TimeoutError
        return shown

    def _each(self, value: Any) -> Any:
        """Returns one part of a step, as a game, a vector or a single environment gives it."""
        if self._agents:
            return dict.fromkeys(self._agents, value)
        is_column = isinstance(self._inner, gym.vector.VectorEnv) and not isinstance(value, dict)
        return np.full(self._inner.num_envs, value) if is_column else value

    def _samples(self, given: Any, count: int) -> list[Any]:
        space = copy.deepcopy(
            gym.spaces.Dict([(a, given(a)) for a in self._agents]) if self._agents else given
        )
        for _, part in leaves(space):
            if isinstance(part, gym.spaces.Box):
                part.bounded_below, part.bounded_above = part.low > -HUGE, part.high < HUGE
        space.seed(0)
        return [space.sample() for _ in range(count)]


def _numbers(observation: Any) -> np.ndarray:
    parts = map(np.ravel, optree.tree_leaves(observation))
    return np.concatenate([part.astype(np.float32) for part in parts if part.dtype.kind in "biuf"])
