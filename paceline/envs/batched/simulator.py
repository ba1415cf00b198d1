"""The one interface to which every kind of batched simulator is adapted."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from numbers import Real
from typing import Any, NamedTuple, Self

import gymnasium as gym
import numpy as np

from paceline.envs.array_ops import AnyArray
from paceline.envs.batched.places import HOST, Place, holds_numbers, library_of
from paceline.envs.statistics import MAX_DEPTH, OWN_KEY

LOG_KEY = "log"
"""The key of `info` under which Isaac Lab, mjlab and rsl_rl give means over the episodes that just ended."""


class BatchedStep(NamedTuple):
    """The outcome of one action in each of N copies.

    Observations are nested as their space is, and each array starts with [N]. All but the two infos are the
    caller's own, and so outlast the next step. Do not write into `observation` before that step.
    """

    observation: Any
    """The observation to act on next. Where an episode ended, it is the next one's first."""
    reached: Any
    """The observation that each action led to. Where an episode ended, this is its last observation."""
    reward: AnyArray
    terminated: AnyArray
    truncated: AnyArray
    """Marks the episodes that a time limit ended, and that did not also terminate."""
    lost: AnyArray | None
    """Marks the truncated episodes whose last observation the simulator did not keep, if there can be any.

    There `reached` repeats the observation that was acted on, so an on-policy learner adds γ V(s) to the
    reward, as rsl_rl does. Replay must drop such a step."""
    resetting: AnyArray | None
    """Marks the copies that ignored their action to reset, if the simulator resets in the next step.

    Such a row is no transition. It follows each ending, whose `observation` is then still the last one."""
    info: Mapping[str, Any]
    """The simulator's own info, which its next step may overwrite."""
    final_info: Mapping[str, Any] | None
    """The info of the episodes that ended, or None if `info` has theirs too."""


class Simulator(ABC):
    """N copies of an environment. Their arrays stay in the simulator's library, and on its device.

    A step reads nothing back to the host, unless the simulator must be told which copies to reset.
    """

    count: int
    observation_space: gym.Space
    action_space: gym.Space
    """The spaces are those of one copy."""
    place: Place
    """Where the arrays live. It is known after the first reset."""
    staggered = False
    """Whether each copy's first episode began part of the way in, and so has no true return."""

    @abstractmethod
    def reset(self, seed: int, stagger: bool = False) -> Any:
        """Begins an episode in every copy, and returns the observations.

        `stagger` gives the first episodes random lengths where it can, so that they do not all end together.
        """

    @abstractmethod
    def step(self, actions: Any) -> BatchedStep:
        """Takes legal actions [N, ...] of any library, nested as their space is, and keeps only a copy."""

    @abstractmethod
    def close(self) -> None: ...

    def try_out(self) -> Place:
        """Returns where the simulator's own arrays live, and raises `UsageError` if it cannot begin."""
        self.reset(0)
        return self.place

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def numbers(self, step: BatchedStep, names: Collection[str] | None = None) -> dict[str, AnyArray]:
        """Returns the numbers of a step's info as floats [N], with NaN for a copy that gave none.

        Those of an inner dict are named `outer.inner`, and every copy gets the means in `info["log"]`.
        `names` picks some, which is much quicker.
        """
        found = dict(self._columns(step.info, names))
        if step.final_info is None:
            return found
        xp, ended = self.place.xp, step.terminated | step.truncated
        last = dict(self._columns(step.final_info, names))
        return {
            name: xp.where(ended, last.get(name, np.nan), found.get(name, np.nan)) for name in found | last
        }

    def _columns(
        self, info: Mapping[str, Any], names: Collection[str] | None, prefix: str = "", depth: int = MAX_DEPTH
    ) -> Iterator[tuple[str, AnyArray]]:
        for key, values in info.items():
            name = f"{prefix}{key}"
            is_mask = str(key).startswith("_") and str(key)[1:] in info
            if is_mask or not (names is None or any(wanted.startswith(name) for wanted in names)):
                continue
            if isinstance(values, Mapping) and depth > 1:
                yield from self._columns(values, names, "" if name == OWN_KEY else f"{name}.", depth - 1)
            elif self._is_column(values) and (names is None or name in names):
                column = self.place.copy(values, "float32").reshape(-1)
                if (mask := info.get(f"_{key}")) is not None:
                    column = self.place.xp.where(self.place.take(mask), column, np.nan)
                yield name, column
            elif prefix == f"{LOG_KEY}." and is_number(values) and (names is None or name in names):
                mean = self.place.copy(values, "float32").reshape(-1)
                yield name, self.place.xp.broadcast_to(mean, (self.count,))

    def _is_column(self, values: Any) -> bool:
        return holds_numbers(values) and tuple(values.shape) in ((self.count,), (self.count, 1))


def is_number(value: Any) -> bool:
    return isinstance(value, Real) or (holds_numbers(value) and tuple(value.shape) in ((), (1,)))


def copy_of_numbers(info: Mapping[str, Any], place: Place) -> dict[str, Any]:
    """Returns an info's numbers and arrays in a form that outlasts the next step, and can be pickled."""
    copies: dict[str, Any] = {}
    for key, value in info.items():
        if isinstance(value, Mapping):
            copies[key] = copy_of_numbers(value, place)
        elif holds_numbers(value):
            copies[key] = place.copy(value)
        elif isinstance(value, Real):
            copies[key] = value
    return copies


def space_of(observations: Any) -> gym.Space:
    """Returns the widest space of one copy, for a simulator that declares none."""
    if hasattr(observations, "items"):
        return gym.spaces.Dict([(key, space_of(part)) for key, part in observations.items()])
    is_tensor = library_of(observations) == "torch"
    dtype = (HOST.copy(observations[:0]) if is_tensor else observations).dtype
    return widest_box(tuple(observations.shape[1:]), np.dtype(dtype))


def widest_box(shape: tuple[int, ...], dtype: np.dtype) -> gym.spaces.Box:
    whole = (0, 1) if dtype.kind in "bf" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    low, high = (-np.inf, np.inf) if dtype.kind == "f" else whole
    return gym.spaces.Box(low, high, shape, dtype.type)


class Survey(NamedTuple):
    """What planning has learned by building a batched simulator once."""

    observation_space: gym.Space
    action_space: gym.Space
    """The actions as the simulator declares them, which may lack bounds."""
    place: Place
    fixed_count: int | None
    """The number of copies, if the simulator cannot be told how many to have."""
