"""A user's `key=value` overrides on top of settings that came from elsewhere: a stored run or a hub."""

from typing import Any

from omegaconf import OmegaConf

from paceline.core.errors import UsageError
from paceline.platform.config.composition import hydra_errors_as_usage


def parse_overrides(overrides: list[str], allowed: tuple[str, ...]) -> dict[str, Any]:
    """Nested values. `allowed` lists the groups and keys that may be given."""
    overrides = [override.lstrip("+") for override in overrides]
    for override in overrides:
        key, equals, _ = override.partition("=")
        if not equals or not any(
            key.startswith(name) if name.endswith(".") else key == name for name in allowed
        ):
            keys = ", ".join(f"{name}*" if name.endswith(".") else name for name in allowed)
            raise UsageError(f"'{key}' cannot be changed here. Give KEY=VALUE, with a key among {keys}.")
    with hydra_errors_as_usage():
        values: Any = OmegaConf.to_container(OmegaConf.from_dotlist(overrides), resolve=True)
    return values


def merged(settings: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Not OmegaConf's merge, which would resolve any `${...}` in a stranger's settings."""
    result = dict(settings)
    for key, value in overrides.items():
        both_groups = isinstance(value, dict) and isinstance(settings.get(key), dict)
        result[key] = merged(settings[key], value) if both_groups else value
    return result
