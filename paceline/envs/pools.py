"""EnvPool's environments, which are stepped in C++ a whole vector at a time."""

import ctypes
import sys
import warnings
from functools import cache, partial
from types import ModuleType
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode

from paceline.core.errors import UsageError

NAMESPACE = "EnvPool"
# EnvPool adds each environment's index to the seed, and the sum must fit in an int32.
SEED_RANGE = 2**30
# These keys of a pool's info are EnvPool's own, and say nothing of the task.
BOOKKEEPING = frozenset({"env_id", "players", "elapsed_step", "reward", "terminated"})


@cache
def _load_egl() -> bool:
    """Loads the system's EGL, and returns whether EnvPool's MuJoCo can then draw.

    On Linux, MuJoCo misses the renamed EGL in EnvPool's wheel, and ends the process at its first picture.
    """
    try:
        ctypes.CDLL("libEGL.so.1", ctypes.RTLD_GLOBAL)
    except OSError:
        return sys.platform != "linux"
    return True


def _import_envpool() -> ModuleType:
    _load_egl()  # A task's library keeps the EGL that it finds as it loads.
    import envpool

    return envpool


def pool_specs() -> dict[str, EnvSpec]:
    """Returns a spec for each of EnvPool's tasks, by its id here, such as `EnvPool/CartPole-v1`."""
    # A Gymnasium id has only one slash, so the slash in a task's own name becomes a dot.
    tasks = {f"{NAMESPACE}/{task.replace('/', '.')}": task for task in _import_envpool().list_all_envs()}
    return {
        name: EnvSpec(name, partial(PoolEnv, task), vector_entry_point=partial(PoolVector, task))
        for name, task in tasks.items()
    }


@cache
def is_atari(env_id: str) -> bool:
    """Returns whether this id names one of EnvPool's Atari games. Without EnvPool, none does."""
    namespace, _, task = env_id.partition("/")
    if namespace != NAMESPACE:
        return False
    try:
        envpool = _import_envpool()
        # A Gymnasium id may leave out its version.
        known = (name for name in envpool.list_all_envs() if task in (name, name.rpartition("-v")[0]))
        return any(hasattr(envpool.make_spec(name).config, "noop_max") for name in known)
    except ImportError:
        return False


class PoolVector(gym.vector.VectorEnv):
    """A pool that `reset(seed=...)` seeds. EnvPool takes a seed only when a pool is built."""

    def __init__(self, task: str, num_envs: int, num_threads: int = 1, **kwargs: Any) -> None:
        """A pool has one thread unless it is given more, since each actor reserves one core."""
        if fixed := sorted(kwargs.keys() & {"seed", "env_seed", "batch_size"}):
            raise UsageError(f"Remove env.kwargs.{fixed[0]}. A pool follows `seed` and `actors.envs`.")
        self._build = partial(_import_envpool().make_gymnasium, task, num_threads=num_threads, **kwargs)
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": AutoresetMode.NEXT_STEP}
        # Gymnasium warns that it rounds the bounds of EnvPool's spaces, which a user cannot change.
        with warnings.catch_warnings(action="ignore"):
            try:
                # A MuJoCo model may take 0.2 s to load, so the others wait for the seed of the first reset.
                self._pool = self._build(num_envs=1)
            except ImportError as error:
                raise UsageError(f"EnvPool cannot load {task}: {error}") from error
            self.single_observation_space = self._pool.observation_space
            self.single_action_space = self._pool.action_space
        if self._pool.config["max_num_players"] > 1:
            raise UsageError(f"EnvPool's {task} has several players. Choose a task that has one.")
        is_mujoco = any(kind.__module__.startswith("envpool.mujoco") for kind in type(self._pool).__mro__)
        if kwargs.get("render_mode") and is_mujoco and not _load_egl():
            raise UsageError(f"EnvPool needs EGL to draw {task}. Run: sudo apt install libegl1")

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if seed is not None or self._pool.config["num_envs"] != self.num_envs:
            self._pool.close()
            seeded = {} if seed is None else {"seed": seed % SEED_RANGE}
            with warnings.catch_warnings(action="ignore"):
                self._pool = self._build(num_envs=self.num_envs, **seeded)
                return self.reset(options=options)
        observations, info = self._pool.reset(options=options)
        return observations, _of_the_task(info)

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        observations, rewards, terminated, truncated, info = self._pool.step(actions)
        return observations, rewards, terminated, truncated, _of_the_task(info)

    def render(self) -> tuple[np.ndarray, ...] | None:
        frames = self._pool.render()
        return None if frames is None else tuple(frames)

    def close_extras(self, **kwargs: Any) -> None:
        self._pool.close()


class PoolEnv(gym.Env):
    """A pool of one as an ordinary environment, which evaluations and wrappers need."""

    def __init__(self, task: str, max_episode_steps: int | None = None, **kwargs: Any) -> None:
        limit = {} if max_episode_steps is None else {"max_episode_steps": max_episode_steps}
        self._vector = PoolVector(task, 1, **limit, **kwargs)
        self.observation_space = self._vector.single_observation_space
        self.action_space = self._vector.single_action_space
        self.metadata, self.render_mode = {"render_modes": ["rgb_array"]}, kwargs.get("render_mode")

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self._vector.reset(seed=seed)
        return _only_row(observation), _only_row(info)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        outcome = self._vector.step(np.asarray(action)[None])
        observation, reward, terminated, truncated, info = map(_only_row, outcome)
        return observation, float(reward), bool(terminated), bool(truncated), info

    def render(self) -> Any:
        frames = self._vector.render()
        return frames and frames[0]

    def close(self) -> None:
        self._vector.close()


def _of_the_task(info: dict[str, Any]) -> dict[str, Any]:
    return {key: values for key, values in info.items() if key not in BOOKKEEPING}


def _only_row(batch: Any) -> Any:
    return {key: _only_row(part) for key, part in batch.items()} if isinstance(batch, dict) else batch[0]
