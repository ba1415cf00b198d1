"""Finds the settings that name code to import, so that untrusted ones can be checked first."""

from typing import Any

KEYS_NAMING_CODE = ("env.id", "env.wrappers", "env.training_wrappers", "algo.name", "algo.encoder")


def named_code(settings: dict[str, Any]) -> list[tuple[str, str]]:
    """Returns a (key, `module:Name`) pair for all code that the settings name. They need not be validated."""
    found = []
    for key in KEYS_NAMING_CODE:
        group, name = key.split(".")
        value = settings.get(group, {}).get(name)
        for entry in value if isinstance(value, list) else [value]:
            text = str(entry.get("name") if isinstance(entry, dict) else entry)
            found += [(key, text)] if ":" in text else []
    return found
