"""The keyword arguments of the TORCS environment, with their defaults, presets and checks."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, TypeVar

from paceline.core.errors import UsageError
from paceline.envs.torcs.engine.backend import MAX_CARS
from paceline.envs.torcs.engine.sensors import SENSORS, SIMULATOR_SENSORS
from paceline.envs.torcs.episode.controls import CONTROLS
from paceline.envs.torcs.episode.rewards import REWARDS

Choice = TypeVar("Choice")

PRESETS: dict[str, dict[str, object]] = {
    "gym_torcs": {
        "sensors": ("focus", "speedX", "speedY", "speedZ", "opponents", "rpm", "track", "wheelSpinVel"),
        "control": "steer",
        "reward": "gym_torcs",
        "start": "standing",
        "action_repeat": 1,
        "laps": None,
    }
}


@dataclass(frozen=True)
class TorcsSettings:
    """The checked keyword arguments of `paceline/Torcs-v0`. docs/torcs.md explains each one."""

    track: tuple[str, ...] = ("g-track-1",)
    car: str = "car1-trb1"
    fuel: float | None = None
    action_repeat: int = 5
    sensors: tuple[str, ...] = (
        "angle",
        "trackPos",
        "speedX",
        "speedY",
        "speedZ",
        "rpm",
        "lastSteer",
        "track",
    )
    camera: bool = False
    control: str = "pedal"
    start: str = "random"
    reward: str = "progress"
    laps: int | None = 3
    time_limit: float | None = None
    preset: str | None = None
    backend: str = "simulator"
    host: str = "127.0.0.1"
    port: int = 3001
    timeout: float = 10.0
    render_mode: str | None = None
    opponents: int = 0
    coach: str | None = None
    ghosts: int = 0
    run_off: float = 0.0
    mirror: bool = False

    @property
    def process_timeout(self) -> float:
        """The seconds after which a silent simulator process counts as hung."""
        return 60 + self.timeout


def parse_settings(keywords: Mapping[str, object]) -> TorcsSettings:
    """Returns checked settings. Track and car names are not checked, as they depend on what is installed."""
    defaults: dict[str, object] = {field.name: field.default for field in fields(TorcsSettings)}
    for name in keywords:
        _choose("keyword argument", name, defaults)
    if (preset := keywords.get("preset")) is not None:
        defaults |= PRESETS[_choose("preset", preset, PRESETS)]
    if keywords.get("backend") == "scr":
        defaults["start"] = "standing"
    values: dict[str, Any] = {**defaults, **keywords}

    for name, choices in (
        ("control", CONTROLS),
        ("start", ("standing", "random", "rolling")),
        ("reward", REWARDS),
        ("backend", ("simulator", "scr")),
        ("camera", (False, True)),
        ("mirror", (False, True)),
        ("render_mode", (None, "rgb_array")),
    ):
        _choose(name, values[name], choices)
    for name, kind in (("action_repeat", int), ("port", int), ("timeout", float)):
        values[name] = _positive(name, values[name], kind)
    for name, kind in (("laps", int), ("time_limit", float), ("fuel", float)):
        if values[name] is not None:
            values[name] = _positive(name, values[name], kind)
    for name, kind in (("ghosts", int), ("run_off", float)):
        values[name] = _positive(name, values[name], kind) if values[name] else kind(0)
    if values["opponents"] is True or values["opponents"] not in range(MAX_CARS):
        raise UsageError(
            f"opponents must be a whole number from 0 to {MAX_CARS - 1}, not {values['opponents']!r}."
        )
    values["opponents"] = int(values["opponents"])
    values["track"] = _names("track", values["track"])
    values["sensors"] = tuple(
        _choose("sensor", name, SENSORS) for name in _names("sensors", values["sensors"])
    )

    settings = TorcsSettings(**values)
    if not settings.track:
        raise UsageError("track is empty. Give a name such as 'g-track-1', or a list of names.")
    if not settings.sensors and not settings.camera:
        raise UsageError("There is nothing to observe. Name some sensors, or set camera=True.")
    if settings.port > 65535 or not isinstance(settings.host, str):
        raise UsageError(f"{settings.host}:{settings.port} is not an address. Give a host and a UDP port.")
    if settings.backend == "scr":
        _refuse_what_scr_lacks(settings)
    _refuse_clashes(settings)
    return settings


def _refuse_clashes(settings: TorcsSettings) -> None:
    if settings.mirror and (settings.camera or settings.coach):
        raise UsageError("mirror cannot reflect a camera or a coach. Leave out one or the other.")
    if settings.ghosts and (settings.opponents or "opponents" in settings.sensors):
        raise UsageError(
            "Ghosts take the place of opponents, and the opponents sensor cannot see them. "
            "Leave those out, or set ghosts=0."
        )
    if settings.ghosts and not {"rivals", "lanes", "openings"} & set(settings.sensors):
        raise UsageError("No sensor would see the ghosts. Add rivals, lanes or openings, or set ghosts=0.")


def _refuse_what_scr_lacks(settings: TorcsSettings) -> None:
    stock = TorcsSettings(start="standing")
    names = ("track", "car", "fuel", "start", "camera", "render_mode", "coach", "ghosts", "run_off", "mirror")
    if settings.opponents:
        raise UsageError(
            "An SCR server chooses its own opponents. Leave out opponents, and start the server as "
            f"`paceline torcs serve --opponents {settings.opponents}`."
        )
    lacking = [name for name in names if getattr(settings, name) != getattr(stock, name)]
    lacking += [f"the {name} sensor" for name in settings.sensors if name in SIMULATOR_SENSORS]
    if lacking:
        raise UsageError(
            f"The SCR back end does not support {', '.join(lacking)}. Leave that out, "
            "or use backend='simulator'."
        )


def _choose(name: str, value: object, choices: Collection[Choice]) -> Choice:
    for choice in choices:
        if value == choice:
            return choice
    raise UsageError(f"Unknown {name} {value!r} for TORCS. Choose from: {', '.join(map(str, choices))}.")


def _positive(name: str, value: object, kind: type) -> float:
    wanted, words = (Integral, "whole number") if kind is int else (Real, "number")
    if isinstance(value, bool) or not isinstance(value, wanted) or not 0 < kind(value) < math.inf:
        raise UsageError(f"{name} must be a positive {words}, not {value!r}.")
    return kind(value)


def _names(name: str, value: object) -> tuple[str, ...]:
    names = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    if not all(isinstance(item, str) for item in names):
        raise UsageError(f"{name} must be a name or a list of names, not {value!r}.")
    return tuple(map(str, names))
