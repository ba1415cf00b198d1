"""Spells out the combinations of settings that `paceline eval -m` plays."""

from itertools import product
from typing import Any, NamedTuple

from hydra.core.override_parser.overrides_parser import OverridesParser

from paceline.core.errors import UsageError
from paceline.platform.config.composition import as_hydra_override, hydra_errors_as_usage
from paceline.platform.config.overrides import parse_overrides
from paceline.platform.config.secrets import hide_secrets


class Combination(NamedTuple):
    """One evaluation's overrides."""

    given: dict[str, Any]
    """All of them, nested."""
    varied: dict[str, Any]
    """Those that were given several values, by dotted key and without secrets."""


def combinations(overrides: list[str], allowed: tuple[str, ...], several: bool) -> list[Combination]:
    """Returns every combination, with the last key changing fastest. Without `several` there must be one."""
    last_of_each = {text if "={" in text else text.partition("=")[0]: text for text in overrides}
    choices = [_values(text) for text in last_of_each.values()]
    varied = [values[0].lstrip("+").partition("=")[0] for values in choices if len(values) > 1]
    if varied and not several:
        raise UsageError(
            f"{varied[0]} has several values. Add -m to evaluate each, or write a list as [a,b]."
        )
    each = [parse_overrides(list(texts), allowed) for texts in product(*choices)]
    return [Combination(given, {key: _value_at(given, key) for key in varied}) for given in each]


def _values(text: str) -> list[str]:
    """Returns the single-valued overrides that an override stands for."""
    with hydra_errors_as_usage():
        override = OverridesParser.create().parse_overrides([as_hydra_override(text)])[0]
        if not override.is_sweep_override():
            return [text]
        values = list(override.sweep_string_iterator()) if override.is_discrete_sweep() else []
    if not values:
        raise UsageError(f"{text} gives no list of values. Write them as a,b,c or as range(start,stop,step).")
    return [f"{text.partition('=')[0]}={value}" for value in values]


def _value_at(given: Any, key: str) -> Any:
    for part in key.split("."):
        given = given[part]
    return hide_secrets(given, key)
