"""Parses the `key=value` overrides that a user gives for the settings of a stored run or of a hub."""

from collections.abc import Iterable
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

from paceline.core.errors import UsageError
from paceline.core.nesting import nested
from paceline.platform.config.composition import as_hydra_override, hydra_errors_as_usage


def check_allowed(keys: Iterable[str], allowed: tuple[str, ...]) -> None:
    """Raises `UsageError` for a key outside `allowed`, where a name that ends in a dot stands for a group."""
    for key in keys:
        if not any(key.startswith(name) if name.endswith(".") else key == name for name in allowed):
            names = ", ".join(f"{name}*" if name.endswith(".") else name for name in allowed)
            raise UsageError(f"'{key}' cannot be changed here. Give KEY=VALUE, with a key among {names}.")


def parse_overrides(overrides: list[str], allowed: tuple[str, ...]) -> dict[str, Any]:
    """Returns the nested values of overrides that are written as for `paceline train`."""
    check_allowed([override.lstrip("+").partition("=")[0] for override in overrides], allowed)
    with hydra_errors_as_usage():
        parsed = OverridesParser.create().parse_overrides(
            [as_hydra_override(override) for override in overrides]
        )
        if swept := [override.key_or_group for override in parsed if override.is_sweep_override()]:
            raise UsageError(f"{swept[0]} takes one value here. Write a list as [a,b].")
        given = nested({override.key_or_group: override.value() for override in parsed})
        values: Any = OmegaConf.to_container(OmegaConf.create(given), resolve=True)
    return values
