"""The settings that name code. They decide what is imported, so a stranger's must be looked at first."""

from typing import Any

NAMING_CODE = ("env.id", "env.wrappers", "env.training_wrappers", "algo.name", "algo.encoder")


def named_code(settings: dict[str, Any]) -> list[tuple[str, str]]:
    """Each key that names code, with each `module:Name` in it. Takes settings that are not yet validated."""
    found = []
    for key in NAMING_CODE:
        group, name = key.split(".")
        value = settings.get(group, {}).get(name)
        for entry in value if isinstance(value, list) else [value]:
            text = str(entry.get("name") if isinstance(entry, dict) else entry)
            found += [(key, text)] if ":" in text else []
    return found
