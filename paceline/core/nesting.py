"""Converts between nested dicts and flat ones: settings with dotted keys, and arrays named `part/name`."""

from typing import Any, TypeVar

Value = TypeVar("Value")


def dotted(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Turns `{"run": {"steps": 1}}` into `{"run.steps": 1}`."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= (
            dotted(value, f"{prefix}{key}.")
            if isinstance(value, dict) and value
            else {f"{prefix}{key}": value}
        )
    return flat


def nested(values: dict[str, Any]) -> dict[str, Any]:
    """Turns `{"run.steps": 1}` into `{"run": {"steps": 1}}`. Keys of keyword arguments are not split."""
    result: dict[str, Any] = {}
    for key, value in values.items():
        path = str(key).split(".")
        if isinstance(value, dict) and not any(part.endswith("kwargs") or part == "hydra" for part in path):
            value = nested(value)
        for part in reversed(path):
            value = {part: value}
        result = merged(result, value)
    return result


def merged(settings: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Merges recursively. OmegaConf's merge would also resolve any `${...}` in untrusted settings."""
    result = dict(settings)
    for key, value in overrides.items():
        both_groups = isinstance(value, dict) and isinstance(settings.get(key), dict)
        result[key] = merged(settings[key], value) if both_groups else value
    return result


def under(prefix: str, named: dict[str, Value]) -> dict[str, Value]:
    """Returns the entries whose names begin with `prefix/`, without that beginning."""
    start = f"{prefix}/"
    return {name.removeprefix(start): value for name, value in named.items() if name.startswith(start)}


def joined(parts: dict[str, dict[str, Value]]) -> dict[str, Value]:
    """Returns the entries of all the parts, each named `part/name`. `under` takes one part out again."""
    return {f"{part}/{name}": value for part, named in parts.items() for name, value in named.items()}
