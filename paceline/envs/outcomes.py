"""Checks that a step's reward and flags are single values, and gives them as plain Python ones."""

import reprlib
from typing import Any

import numpy as np

from paceline.core.errors import UsageError


def _as_numbers(value: object) -> np.ndarray | None:
    """Returns the value as an array, or None if it is not made of real numbers, as text and dicts are not."""
    try:
        array = np.asarray(value)
        if array.dtype == object and not array.ndim:  # A Decimal or a Fraction is a number too.
            return np.asarray(float(array.item()))
    except (TypeError, ValueError, RuntimeError):
        return None
    return array if array.dtype.kind in "biuf" else None


def plain_reward(reward: object, name: str = "reward", agent: object = None) -> float:
    """Also takes the one-element arrays that NumPy environments often give."""
    if type(reward) is float:
        return reward
    if (array := _as_numbers(reward)) is not None and array.size == 1:
        return float(array.item())
    raise _refusal(name, agent, reward, "one number", "sum()")


def plain_flag(flag: object, name: str, agent: object = None) -> bool:
    """Refuses a collection of flags, whose truth only says that it is not empty. None counts as false."""
    if flag is False or flag is True or flag is None:
        return bool(flag)
    if (array := _as_numbers(flag)) is not None and array.size == 1:
        return bool(array.item())
    raise _refusal(name, agent, flag, "one flag, true or false", "any() or all()")


def _refusal(name: str, agent: object, value: object, expected: str, combining: str) -> UsageError:
    several = isinstance(value, dict | list | tuple | set) or getattr(value, "ndim", 0) > 0
    remedy = f"Combine them, as with {combining}" if several else "Correct its step"
    if agent is not None:
        name = f"{name}[{agent!r}]"
    elif several:
        remedy += ", or make the environment a PettingZoo game if each agent has its own"
    return UsageError(
        f"The environment's step gave {name} = {reprlib.repr(value)}, which should be {expected}. {remedy}."
    )


def five_parts(outcome: Any) -> Any:
    if not isinstance(outcome, tuple | list) or len(outcome) != 5:
        raise UsageError(
            "The environment's step should return (observation, reward, terminated, truncated, info)."
        )
    return outcome


def plain_step(outcome: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
    observation, reward, terminated, truncated, info = five_parts(outcome)
    reward = plain_reward(reward)
    flags = plain_flag(terminated, "terminated"), plain_flag(truncated, "truncated")
    return observation, reward, *flags, as_dict(info)


def column_of(values: object, name: str, dtype: type, count: int) -> np.ndarray:
    """Returns a copy of a vector's rewards or flags, with one value for each environment."""
    array = _as_numbers(values)
    if array is None or array.size != count:
        given = reprlib.repr(values) if array is None else f"an array of shape {array.shape}"
        raise UsageError(
            f"The vector environment's step gave {given} as {name}. "
            f"Give one value for each of its {count} environments."
        )
    return array.astype(dtype).ravel()


def as_dict(info: Any) -> dict[str, Any]:
    return dict(info) if hasattr(info, "keys") else {}
