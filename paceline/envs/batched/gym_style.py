"""Adapts simulators whose `step` returns Gymnasium's five parts, each a batch.

Those are Gymnasium's vectors, and the environments of Isaac Lab, mjlab and ManiSkill.
"""

import inspect
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from paceline.core.errors import UsageError
from paceline.envs.array_ops import AnyArray
from paceline.envs.batched.places import HOST, Place
from paceline.envs.batched.simulator import LOG_KEY, BatchedStep, copy_of_numbers, widest_box
from paceline.envs.batched.stateful import FINAL_KEYS, StatefulSimulator, attribute
from paceline.envs.outcomes import as_dict, five_parts


class GymStyle(StatefulSimulator):
    """Resets the ended copies itself if the simulator does not, which reads their flags on the host."""

    def __init__(self, env: Any) -> None:
        spaces = [attribute(env, f"single_{kind}_space") for kind in ("observation", "action")]
        if any(space is None for space in spaces) or attribute(env, "num_envs") is None:
            raise UsageError(
                f"{type(env).__name__} needs num_envs, single_observation_space and single_action_space. "
                "Set them in its constructor."
            )
        super().__init__(env, *map(_as_gymnasium, spaces))
        self.place, self._mode = HOST, _reset_mode(env)
        self._resetting = np.zeros(self.count, bool)
        # Isaac Lab and mjlab mean by this that the task itself ends at its time limit.
        self._time_out_terminates = _setting(env, "is_finite_horizon") is True

    def reset(self, seed: int, stagger: bool = False) -> Any:
        outcome = self.env.reset(seed=seed)
        if not (isinstance(outcome, tuple) and len(outcome) == 2 and hasattr(outcome[1], "keys")):
            raise UsageError("The simulator's reset should return (observations, info).")
        self.place = Place.of(self._check_first(outcome[0]))
        self._resetting = self.place.copy(np.zeros(self.count, bool))
        return self._begin(outcome[0], seed, stagger)

    def step(self, actions: Any) -> BatchedStep:
        observation, reward, terminated, truncated, info = five_parts(
            self.env.step(self._own_actions(actions))
        )
        reward, info = self._column(reward, "reward", is_flag=False), as_dict(info)
        terminated = self._column(terminated, "terminated")
        ended = terminated | self._column(truncated, "truncated")
        if self._time_out_terminates:
            terminated = ended
        if self._mode is None and not info.keys().isdisjoint(FINAL_KEYS):
            self._mode = AutoresetMode.SAME_STEP
        if self._mode == AutoresetMode.SAME_STEP:
            return self._after_same_step_reset(observation, reward, terminated, ended, info)
        following = reached = self._parts(observation)
        resetting = None
        if self._mode != AutoresetMode.DISABLED:
            resetting, self._resetting = self._resetting, ended
        elif ended.any():
            info = copy_of_numbers(info, self.place)
            firsts, more = self._reset_rows(ended)
            following = self._where(ended, self._parts(firsts), reached)
            if LOG_KEY in more:  # mjlab sums up the episodes as it resets them.
                info[LOG_KEY] = {**info.get(LOG_KEY, {}), **more[LOG_KEY]}
        return self._step(
            following, reached, reward, terminated, ended & ~terminated, None, resetting, info, None
        )

    def _reset_rows(self, ended: AnyArray) -> tuple[Any, dict[str, Any]]:
        rows = self.place.xp.where(ended)[0]
        if "env_ids" in inspect.signature(self.env.reset).parameters:
            return self.env.reset(env_ids=rows)
        options = {"env_idx": rows} if _is_maniskill(self.env) else {"reset_mask": HOST.copy(ended)}
        return self.env.reset(options=options)


def _reset_mode(env: Any) -> AutoresetMode | None:
    """Returns None for a vector that does not say. It resets in the next step, unless it gives finals."""
    is_vector = isinstance(env, gym.vector.VectorEnv)
    if _setting(env, "auto_reset") is False or (_is_maniskill(env) and not is_vector):
        return AutoresetMode.DISABLED
    if (declared := (attribute(env, "metadata") or {}).get("autoreset_mode")) is not None:
        return AutoresetMode(declared)
    return None if is_vector else AutoresetMode.SAME_STEP


def _setting(env: Any, name: str) -> object:
    return attribute(env, name, getattr(attribute(env, "cfg"), name, None))


def _is_maniskill(env: Any) -> bool:
    kinds = type(getattr(env, "unwrapped", env)).__mro__
    return any(kind.__module__.startswith("mani_skill.") for kind in kinds)


def _as_gymnasium(space: Any) -> gym.Space:
    """mjlab has classes of its own for a Dict and a Box."""
    if isinstance(space, gym.Space):
        return space
    if hasattr(space, "spaces"):
        return gym.spaces.Dict([(key, _as_gymnasium(part)) for key, part in space.spaces.items()])
    box = widest_box(tuple(map(int, space.shape)), np.dtype(getattr(space, "dtype", "float32")))
    low, high = getattr(space, "low", -np.inf), getattr(space, "high", np.inf)
    low, high = np.where(np.isfinite(low), low, box.low), np.where(np.isfinite(high), high, box.high)
    return gym.spaces.Box(low.astype(box.dtype), high.astype(box.dtype), dtype=box.dtype)
