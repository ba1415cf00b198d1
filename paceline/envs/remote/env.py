"""The settings of `env=remote`, and an environment that has their spaces for planning to read."""

from dataclasses import dataclass, fields
from typing import Annotated, Any, NoReturn

import gymnasium as gym
import numpy as np
from annotated_types import Ge, Le
from gymnasium import Space, spaces
from pydantic import TypeAdapter, ValidationError

from paceline.core.errors import UsageError
from paceline.core.settings import Count, Positive, Settings
from paceline.envs.masks import mask_size, space_with_mask

FORMS = "A space is {low: [...], high: [...]}, {choices: N}, or a dict of such spaces."
GraphRow = spaces.Box | spaces.Discrete


@dataclass
class RemoteSettings(Settings):
    """The `env.kwargs` of `env=remote`, which docs/serving.md explains."""

    observation: dict[str, Any]
    action: dict[str, Any]
    masked: bool = False
    host: str = "127.0.0.1"
    port: Annotated[int, Ge(0), Le(65535)] = 8490
    sessions: Count = 1024
    idle_seconds: Positive = 60.0
    patience: Positive | None = 600.0

    @classmethod
    def of(cls, kwargs: dict[str, Any]) -> "RemoteSettings":
        try:
            return TypeAdapter(cls).validate_python(kwargs)
        except ValidationError as error:
            first, keys = error.errors()[0], ", ".join(field.name for field in fields(cls))
            raise UsageError(
                f"env.kwargs.{first['loc'][0]}: {first['msg']}. env=remote takes {keys}. {FORMS}"
            ) from None


class RemoteEnv(gym.Env):
    """Has only spaces. Its episodes come through the run's gateway, and never from `reset` and `step`."""

    def __init__(self, **kwargs: Any) -> None:
        settings = RemoteSettings.of(kwargs)
        self.observation_space = _space(settings.observation, "env.kwargs.observation")
        self.action_space = _space(settings.action, "env.kwargs.action")
        if settings.masked:
            if not mask_size(self.action_space):
                raise UsageError("env.kwargs.masked needs an action that has choices. Leave it out.")
            self.observation_space = space_with_mask(self.observation_space, self.action_space)

    def reset(self, **_: Any) -> NoReturn:
        raise UsageError("The simulators of env=remote call in, so nothing here can start an episode.")


def _space(plain: Any, key: str) -> Space:
    """Returns the space that `/spaces` would describe in this way."""
    if not (isinstance(plain, dict) and plain):
        raise UsageError(f"{key} is {plain!r}, which is no space. {FORMS}")
    if plain.keys() == {"items"}:
        return spaces.Sequence(_space(plain["items"], f"{key}.items"))
    if plain.keys() == {"nodes", "edges"}:
        nodes = _space(plain["nodes"], f"{key}.nodes")
        edges = None if plain["edges"] is None else _space(plain["edges"], f"{key}.edges")
        if not (isinstance(nodes, GraphRow) and isinstance(edges, GraphRow | None)):
            raise UsageError(f"The nodes and the edges of {key} can each have only bounds, or one choice.")
        return spaces.Graph(nodes, edges)
    if all(isinstance(part, dict) for part in plain.values()):
        return spaces.Dict({name: _space(part, f"{key}.{name}") for name, part in plain.items()})
    try:
        if plain.keys() - {"start"} == {"choices"}:
            return _choices(**plain)
        if plain.keys() - {"shape", "dtype"} == {"low", "high"}:
            return _box(**plain)
    except (TypeError, ValueError, AssertionError, OverflowError) as error:
        raise UsageError(f"{key} is no space: {error}. {FORMS}") from None
    raise UsageError(f"{key} has the keys {', '.join(map(str, plain))}. {FORMS}")


def _choices(choices: Any, start: Any = 0) -> Space:
    sizes = np.array(choices)
    if sizes.dtype.kind != "i" or (sizes < 1).any():
        raise ValueError("choices should be whole numbers from 1 up")
    if not sizes.ndim:
        return spaces.Discrete(choices, start=start)
    return spaces.MultiDiscrete(sizes, start=np.broadcast_to(start, sizes.shape))


def _box(low: Any, high: Any, shape: list[int] | None = None, dtype: Any = "float32") -> Space:
    """A bound of None is infinite, and a single number stands for every element."""
    bounds = [np.array(bound, float) for bound in (low, high)]
    sides = tuple((max(bound.shape for bound in bounds) or (1,)) if shape is None else shape)
    if any(bound.shape not in ((), sides) for bound in bounds) or 0 in sides:
        raise ValueError(f"its bounds have the shapes {[list(bound.shape) for bound in bounds]}")
    lowest, highest = (
        np.broadcast_to(np.where(np.isnan(bound), infinity, bound), sides)
        for bound, infinity in zip(bounds, (-np.inf, np.inf), strict=True)
    )
    if np.dtype(dtype).kind == "f":  # Gymnasium warns if it has to round them.
        lowest, highest = lowest.astype(dtype), highest.astype(dtype)
    return spaces.Box(lowest, highest, sides, dtype)
