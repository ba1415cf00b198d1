"""Adapts an environment of pure JAX functions for one copy, as MuJoCo Playground and Brax write them."""

import importlib
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from paceline.core.errors import UsageError
from paceline.envs.array_ops import AnyArray
from paceline.envs.batched.places import Place
from paceline.envs.batched.simulator import BatchedStep, Simulator, space_of
from paceline.envs.layers import layers_of

USUAL_EPISODE_LENGTH = 1000  # Brax's environments have none, and its trainers give them this one.
TRAINING_WRAPPERS = ("VmapWrapper", "AutoResetWrapper", "EpisodeWrapper")


class _Carry(NamedTuple):
    """All that changes from step to step."""

    state: Any
    clocks: AnyArray
    key: AnyArray


class PureFunctions(Simulator):
    """Batches the functions, counts each episode's steps, and resets with a fresh key, all in one `jit`."""

    def __init__(self, env: Any, count: int) -> None:
        names = [type(layer).__name__ for layer in layers_of(env)]
        if wrapper := next((name for name in names if name.endswith(TRAINING_WRAPPERS)), None):
            raise UsageError(
                f"The environment is inside {wrapper}, which hides its last observations or its time limit. "
                "Return it bare, as Paceline batches and resets it."
            )
        self._jax = jax = importlib.import_module("jax")
        self.env, self.count, self.place = env, count, Place.of(jax.numpy.zeros(()))
        settings = getattr(getattr(env, "unwrapped", env), "_config", env)
        self._limit = int(getattr(settings, "episode_length", USUAL_EPISODE_LENGTH))
        self._repeats = int(getattr(settings, "action_repeat", 1))
        self._start, self._advance = jax.jit(self._first_states), jax.jit(self._following)
        self.observation_space = space_of(jax.eval_shape(self._start, jax.random.PRNGKey(0)).obs)
        self.action_space = gym.spaces.Box(-1, 1, (int(env.action_size),))

    def try_out(self) -> Place:
        return self.place  # A reset would have to be compiled.

    def reset(self, seed: int, stagger: bool = False) -> Any:
        key, first = self._jax.random.split(self._jax.random.PRNGKey(seed))
        clocks = np.random.default_rng(seed).integers(self._limit if stagger else 1, size=self.count)
        self._carry, self.staggered = (
            _Carry(self._start(first), self.place.copy(clocks, "int32"), key),
            stagger,
        )
        return self._carry.state.obs

    def step(self, actions: Any) -> BatchedStep:
        self._carry, step = self._advance(self._carry, self.place.copy(actions, "float32"))
        return step

    def close(self) -> None:
        """The functions hold nothing."""

    def _first_states(self, key: AnyArray) -> Any:
        return self._firm(self._jax.vmap(self.env.reset)(self._jax.random.split(key, self.count)))

    def _following(self, carry: _Carry, actions: AnyArray) -> tuple[_Carry, BatchedStep]:
        jax, xp = self._jax, self.place.xp
        state, reward = self._act(carry.state, actions)
        clocks, done = carry.clocks + self._repeats, state.done > 0
        ended = done | (clocks >= self._limit)
        terminated = done & ~xp.asarray(state.info.get("time_out", False), bool)
        key, fresh = jax.random.split(carry.key)
        following = jax.lax.cond(
            ended.any(), lambda: self._merge(ended, self._first_states(fresh), state), lambda: state
        )
        numbers = {
            name: values
            for name, values in {**state.info, **state.metrics}.items()
            if getattr(values, "shape", ()) == (self.count,) and not self._is_key(values)
        }
        outcome = reward, terminated, ended & ~terminated, None, None, numbers, None
        return _Carry(following, xp.where(ended, 0, clocks), key), BatchedStep(
            following.obs, state.obs, *outcome
        )

    def _act(self, state: Any, actions: AnyArray) -> tuple[Any, AnyArray]:
        """Repeats the action, and sums the rewards, but leaves a copy alone once it is done."""
        jax, xp = self._jax, self.place.xp

        def step(state: Any) -> Any:
            return self._firm(jax.vmap(self.env.step)(state, actions))

        def repeat(carried: tuple[Any, AnyArray], _: None) -> tuple[tuple[Any, AnyArray], None]:
            before, total = carried
            after, goes_on = step(before), before.done <= 0
            return (self._merge(goes_on, after, before), total + xp.where(goes_on, after.reward, 0)), None

        state = step(state)
        carried = state, xp.asarray(state.reward, "float32")
        return jax.lax.scan(repeat, carried, length=self._repeats - 1)[0] if self._repeats > 1 else carried

    def _merge(self, rows: AnyArray, marked: Any, others: Any) -> Any:
        """Returns the states `others`, with those of `marked` in `rows`."""

        def merge(new: AnyArray, old: AnyArray) -> AnyArray:
            if old.shape[:1] != (self.count,):  # MuJoCo Warp has buffers that all copies share.
                return old
            return self.place.where(rows, new if self._is_key(new) else new.astype(old.dtype), old)

        return self._jax.tree.map(merge, marked, others)

    def _firm(self, state: Any) -> Any:
        """Takes away the weak types of Python's numbers, for each of which `jit` would compile again."""
        return self._jax.tree.map(
            lambda a: a if self._is_key(a) else self.place.xp.asarray(a, a.dtype), state
        )

    def _is_key(self, array: AnyArray) -> bool:
        return self._jax.dtypes.issubdtype(array.dtype, self._jax.dtypes.prng_key)
