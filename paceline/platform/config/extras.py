"""Checks that an optional dependency is installed."""

import importlib.util

from paceline.core.errors import UsageError


def require_extra(extra: str, package: str, needed_by: str) -> None:
    """Raises `UsageError` if `package` is missing. `needed_by` names the flag or setting that needs it."""
    if importlib.util.find_spec(package) is None:
        raise UsageError(
            f"{needed_by} needs the '{extra}' extra. In your Paceline checkout, run: pip install '.[{extra}]'"
        )
